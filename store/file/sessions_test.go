package file

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history/agentlog"
)

func scratchHome(t testing.TB) agentlog.Home {
	return agentlog.Home{Dir: filepath.Join(t.TempDir(), "[home]"), Getenv: func(string) string { return "" }}
}

func TestSessionsAndFind(t *testing.T) {
	home := scratchHome(t)
	age := time.Duration(0)
	add := func(name, text string) string {
		path := filepath.Join(home.Dir, name)
		write(t, path, text)
		age += time.Hour
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
		return path
	}
	first := add(".pi/agent/sessions/p/1.jsonl", piLog.open+piLog.line(0))
	add(".dsh/sessions/p/d/session.v4.jsonl", dshLog.open+dshLog.line(0))
	child := add(".dsh/sessions/p/c/session.v4.jsonl", strings.Replace(dshLog.open, `"dsh-session"`, `"child","origin":"subagent"`, 1))
	add(".pi/agent/sessions/p/2.jsonl", strings.Replace(piLog.open, "-1", "-12", 1)+"damaged\n")

	sessions, err := Sessions(t.Context(), home)
	check(t, err)
	var got []string
	for _, s := range sessions {
		got = append(got, fmt.Sprint(s.Agent, " ", s.ID, " ", s.Project, " ", s.Tokens > 0, s.Problem != nil))
	}
	if want := "[pi pi-session-1 /my app true false dsh dsh-session  true false pi pi-session-12 /my app false true]"; fmt.Sprint(got) != want {
		t.Errorf("got %s", got)
	}
	for id, want := range map[string]string{"pi-session-1": first, "child": child, "dsh-sess": sessions[1].Path, "dsh": "", "": ""} {
		if path, err := Find(t.Context(), home, id); err != nil || path != want {
			t.Errorf("%q: got %q, %v", id, path, err)
		}
	}
	_, err = Find(t.Context(), home, "pi-session")
	expectCode(t, err, diag.SessionAmbiguous)
}

func BenchmarkSessions(b *testing.B) {
	home, text := scratchHome(b), new(strings.Builder)
	text.WriteString(piLog.open)
	for i := range 2000 {
		text.WriteString(piLog.line(i))
	}
	text.WriteString(`{"type":"message","id":"end","parentId":"e2000","message":{"role":"assistant","usage":{"input":9000}}}`)
	for i := range 1000 {
		write(b, filepath.Join(home.Dir, ".pi/agent/sessions", fmt.Sprint(i%20), fmt.Sprint(i, ".jsonl")), text.String())
	}
	for b.Loop() {
		if sessions, err := Sessions(b.Context(), home); err != nil || len(sessions) != 1000 {
			b.Fatal(len(sessions), err)
		}
	}
}
