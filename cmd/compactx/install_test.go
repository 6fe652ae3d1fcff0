package main

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	codexSettings = ".codex/config.toml"
	dshSettings   = ".dsh/cordis.patch.yml"
)

// newHome returns a shell whose home has the given files, and a folder for each agent.
func newHome(t *testing.T, files map[string]string) *shell {
	s := newShell(t)
	t.Setenv("PATH", "")
	for _, folder := range []string{".claude", ".pi/agent", ".dsh", ".codex"} {
		if err := os.MkdirAll(s.path(folder), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for name, content := range files {
		s.write(name, content)
	}
	return s
}

// tree returns the content of each file in the home, and an entry for each folder.
func (s *shell) tree() map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if files[path] = entry.Type().String(); !entry.IsDir() {
			files[path] += s.read(path)
		}
		return err
	})
	if err != nil {
		s.Fatal(err)
	}
	return files
}

func TestInstallIsIdempotentAndUndoneExactly(t *testing.T) {
	for name, files := range map[string]map[string]string{
		"no settings":         {},
		"empty files":         {codexSettings: "", dshSettings: ""},
		"an empty list":       {dshSettings: "# My patches.\n[]\n"},
		"no last line break":  {codexSettings: `model = "m"`, dshSettings: "- id: a\n  disabled: true"},
		"BOM and CRLF":        {codexSettings: "\uFEFFmodel = \"m\"\r\n\r\n", dshSettings: "\uFEFF[]\r\n"},
		"entries of its kind": {codexSettings: "[[hooks.SessionStart]]\nmatcher = \"x\"\n[mcp_servers.other]\ncommand = \"o\"\n", dshSettings: "- insert:\n    - id: a\n      name: !!js x()\n"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHome(t, files)
			before := s.tree()
			s.expect(0, []string{"install", "--check"}, "Claude Code: not installed", "Codex: not installed")
			s.expect(0, []string{"install", "--model", "small"}, "Claude Code: installed, with notes by small", "pi: installed", "DSH: installed",
				"Codex: installed\n", "/hooks", s.path(codexSettings))
			installed := s.tree()
			s.expect(0, []string{"install", "--model", "small"}, "pi: already installed", "DSH: already installed", "Codex: already installed")
			s.expect(0, []string{"install", "--check"}, "pi: installed, with notes by small", "Codex: installed")
			if !maps.Equal(installed, s.tree()) {
				t.Error("a second install, or a check, changed something")
			}
			s.expect(0, []string{"install", "pi"}, "pi: installed\n  updated")
			s.expect(0, []string{"uninstall"}, "Claude Code: uninstalled", "DSH: uninstalled")
			if after := s.tree(); !maps.Equal(before, after) {
				t.Errorf("before: %q\nafter: %q", before[s.path(dshSettings)]+before[s.path(codexSettings)], after[s.path(dshSettings)]+after[s.path(codexSettings)])
			}
			s.expect(0, []string{"uninstall", "pi"}, "pi: not installed")
		})
	}
}

func TestUninstallKeepsWhatWasAddedSince(t *testing.T) {
	s := newHome(t, map[string]string{codexSettings: "[tui]\nnotifications = true\n", dshSettings: "[]\n"})
	s.run(0, "install")
	const trust, patch = "\n[hooks.state.k]\ntrusted_hash = \"h\"\n", "- id: a\n  disabled: true\n"
	s.write(codexSettings, strings.Replace(s.read(s.path(codexSettings)), "[[hooks", "enabled = false\n[mcp_servers.compactx.tools.recall]\napproval_mode = \"approve\"\n[[hooks", 1)+trust)
	s.write(dshSettings, s.read(s.path(dshSettings))+patch)
	s.expect(0, []string{"install"}, "Codex: already installed", "DSH: already installed")
	s.run(0, "uninstall")
	if got := s.read(s.path(codexSettings)); got != "[tui]\nnotifications = true\n"+trust {
		t.Errorf("Codex is left with %q", got)
	}
	if got := s.read(s.path(dshSettings)); !strings.HasPrefix(got, "#") || !strings.HasSuffix(got, "[]\n"+patch) {
		t.Errorf("DSH is left with %q", got)
	}
}

func TestInstallLeavesWhatItWouldBreak(t *testing.T) {
	for agent, files := range map[string][2]string{
		"codex": {codexSettings, "[mcp_servers.compactx]\ncommand = \"mine\"\n"},
		"dsh":   {dshSettings, "[{id: a, disabled: true}]\n"},
		"pi":    {".pi/agent/extensions/compactx.js", "// Mine.\n"},
	} {
		s := newHome(t, nil)
		if err := os.MkdirAll(filepath.Dir(s.path(files[0])), 0o700); err != nil {
			t.Fatal(err)
		}
		s.write(files[0], files[1])
		before := s.tree()
		s.expect(3, []string{"install", agent}, "settings-conflict", s.path(files[0]))
		if s.run(0, "uninstall"); !maps.Equal(before, s.tree()) {
			t.Errorf("%s: something was changed", agent)
		}
		s.expect(3, []string{"install"}, "Claude Code: installed", "failed (settings-conflict)")
	}
}

func TestInstallFollowsLinksAndVariables(t *testing.T) {
	s := newHome(t, map[string]string{"dotfile.toml": "model = \"m\"\n"})
	if err := os.Symlink(s.path("dotfile.toml"), s.path(codexSettings)); err != nil {
		t.Skip(err)
	}
	s.env["CLAUDE_CONFIG_DIR"] = s.path("it's elsewhere")
	s.expect(0, []string{"install", "claude", "codex", "--model", "haiku"}, s.path("it's elsewhere/skills"))
	if !strings.Contains(s.read(s.path("dotfile.toml")), "compactx") {
		t.Error("the link was replaced")
	}
	script := "it's elsewhere/skills/compactx/hooks/compactx.js"
	s.write(script, s.read(s.path(script))+"// An older release wrote this.\n")
	s.expect(0, []string{"install", "--check"}, "Claude Code: outdated", "`compactx install claude --model haiku --store ", "pi: not installed")
}

func TestInstallSaysWhenThereIsNoAgent(t *testing.T) {
	s := newShell(t)
	t.Setenv("PATH", "")
	s.expect(2, []string{"install"}, "no agent was found")
	s.expect(2, []string{"install", "vim"}, "vim")
}
