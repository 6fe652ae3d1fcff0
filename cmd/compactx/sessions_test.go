package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/mattn/go-runewidth"

	"github.com/compactx/compactx/internal/agents"
	"github.com/compactx/compactx/internal/testkit/testdb"
)

func TestSessionsAreListedAndNamedByID(t *testing.T) {
	home := t.TempDir()
	command := func(status int, args ...string) string {
		t.Helper()
		var out bytes.Buffer
		env := map[string]string{"HOME": home, "COMPACTX_STORE": filepath.Join(home, "journal.db")}
		if got := run(t.Context(), args, &app{stdout: &out, stderr: &out, getenv: func(name string) string { return env[name] }}); got != status {
			t.Fatalf("%v: status %d: %s", args, got, &out)
		}
		return out.String()
	}
	expect := func(output string, patterns ...string) {
		t.Helper()
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(output) {
				t.Errorf("no %s in:\n%s", pattern, output)
			}
		}
	}
	expect(command(0, "sessions"), "^No sessions")
	expect(command(0, "sessions", "--json"), `^{"sessions":\[\]}`)

	dir := filepath.Join(home, ".pi", "agent", "sessions", "--app--")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	for id, model := range map[string]string{"0123456789-a": "gpt-4o", "0123456789-b": "home-made", "damaged": `"}}` + "\n" + `{"type":"session","a":{"b":"`} {
		log := fmt.Sprintf(`{"type":"session","id":%q,"cwd":"/app\u001b[2J"}
{"type":"message","message":{"role":"assistant","content":%q}}
{"type":"message","message":{"role":"assistant","model":"%s","content":"Done.","usage":{"input":64000}}}
`, id, strings.Repeat("A line of the first answer.\n", 2000), model)
		if err := os.WriteFile(filepath.Join(dir, id+".jsonl"), []byte(log), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expect(command(0, "sessions"), `\n/app[^\x1b]*\n`, `0123456789-a +pi +now +64,000 +50%`, `-b .* \?`, `damaged .*\n.* not read: input-malformed`)
	expect(command(2, "compact"), "compactx sessions")
	var report sessionsReport
	if err := json.Unmarshal([]byte(command(0, "sessions", "--json")), &report); err != nil || len(report.Sessions) != 3 {
		t.Errorf("%+v, %v", report, err)
	}

	expect(command(2, "show", "0123456789"), "session-ambiguous")
	expect(command(3, "show", "no-such-session"), "source-unreadable")
	expect(command(0, "compact", "0123456789-a", "--in-place", "--closed", "--keep-tokens", "100"), `resume .* pi --session .*0123456789-a\.jsonl`)
	expect(command(0, "sessions"), `0123456789-a .*  \d%`)
	expect(command(0, "undo", "0123456789-a", "--closed"), "Restored")
}

func TestSessionsSayWhatEachIsAboutAndPutThisFolderFirst(t *testing.T) {
	s := newShell(t)
	project := s.path("app")
	add := func(id, folder, prompt, reply string) {
		path := s.path(".pi/agent/sessions/p/" + id + ".jsonl")
		testdb.Check(os.MkdirAll(filepath.Dir(path), 0o700))
		testdb.Check(os.WriteFile(path, fmt.Appendf(nil, `{"type":"session","id":%q,"cwd":%q}
{"type":"message","message":{"role":"user","content":"%s"}}
{"type":"message","message":{"role":"assistant","model":"gpt-4o","content":"Done.",%s}}
`, id, folder, prompt, reply), 0o600))
	}
	add("11111111-aaaa-0000-0000", project, `Fix the\n\u001b[31mexport`, `"usage":{"input":120000}`)
	add("22222222-aaaa-0000-0000", "/far"+strings.Repeat("/away", 20), strings.Repeat("導出を直す", 30), `"stopReason":"error","errorMessage":"prompt is too long: 210000 tokens > 200000 maximum"`)
	add("22222222-abbb-0000-0000", "/other", "Another", `"usage":{"input":100}`)
	testdb.Check(os.Chtimes(s.path(".pi/agent/sessions/p/11111111-aaaa-0000-0000.jsonl"), time.Time{}, time.Now().Add(-72*time.Hour)))
	testdb.Check(os.MkdirAll(filepath.Join(project, "src"), 0o700))
	t.Chdir(filepath.Join(project, "src"))

	out, _ := s.run(0, "sessions")
	for _, pattern := range []string{
		`^.*ABOUT\n~.app \(this folder\)\n  11111111 +pi +3d +120,000 +93%  Fix the [^\x1b]*export\n`,
		`\n….*/away\n  22222222-aa .*導出.*…\n +└ stuck: too long`, `22222222-ab `, `compact ID --in-place`,
	} {
		if !regexp.MustCompile(pattern).MatchString(out) {
			t.Errorf("no %s in:\n%s", pattern, out)
		}
	}
	for line := range strings.Lines(out) {
		if runewidth.StringWidth(line) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
	s.expect(0, []string{"show", "22222222-ab"}, "Another")
}

func TestATerminalIsShownTheLatestOfThisFolderAndOfOthers(t *testing.T) {
	sessions := slices.Concat(slices.Repeat([]agents.Session{{Project: "/a"}}, 50), slices.Repeat([]agents.Session{{Project: "/b"}}, 50))
	if shown := (listing{here: "/a"}).latest(sessions); len(shown) != 20 || shown[9].Project != "/a" || shown[10].Project != "/b" {
		t.Errorf("%+v", shown)
	}
}
