package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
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
	expect(command(0, "sessions"), `pi +0123456789-a +\S.* 64,000 +█████░░░░░  50% +/app[^\x1b]*\n`, `-b .* window unknown`, `damaged .* input-malformed`)
	var report sessionsReport
	if err := json.Unmarshal([]byte(command(0, "sessions", "--json")), &report); err != nil || len(report.Sessions) != 3 {
		t.Errorf("%+v, %v", report, err)
	}

	expect(command(2, "show", "0123456789"), "session-ambiguous")
	expect(command(3, "show", "no-such-session"), "source-unreadable")
	expect(command(0, "compact", "0123456789-a", "--in-place", "--closed", "--keep-tokens", "100"), `resume .* pi --session .*0123456789-a\.jsonl`)
	expect(command(0, "sessions"), `0123456789-a .* ░░░░░░░░░░`)
	expect(command(0, "undo", "0123456789-a", "--closed"), "Restored")
}
