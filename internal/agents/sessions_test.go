package agents

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
)

const (
	piHeader  = `{"type":"session","version":3,"id":"pi-session-1","cwd":"/my app"}` + "\n"
	dshHeader = `{"type":"session","version":4,"id":"dsh-session","createdAt":1}` + "\n"
	dshLine   = `{"type":"user/message","seq":0,"data":{"source":{"kind":"user"},"content":[{"type":"text","text":"m"}]},"surfaceOp":"append"}` + "\n"
)

func piLine(i int) string {
	return fmt.Sprintf(`{"type":"message","id":"e%d","parentId":"e%d","message":{"role":"user","content":"m"}}`+"\n", i+1, i)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, text string) {
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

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
	first := add(".pi/agent/sessions/p/1.jsonl", piHeader+piLine(0))
	add(".dsh/sessions/p/d/session.v4.jsonl", dshHeader+dshLine)
	child := add(".dsh/sessions/p/c/session.v4.jsonl", strings.Replace(dshHeader, `"dsh-session"`, `"child","origin":"subagent"`, 1))
	add(".pi/agent/sessions/p/2.jsonl", strings.Replace(piHeader, "-1", "-12", 1)+"{}\n")

	sessions, err := described(t.Context(), home)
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
	if _, err = Find(t.Context(), home, "pi-session"); diag.CodeOf(err) != diag.SessionAmbiguous {
		t.Errorf("a start that two IDs share: %v", err)
	}
}

func TestAboutIsTheTitleOrTheFirstThingTyped(t *testing.T) {
	const (
		id     = "01000000-0000-7000-8000-000000000001"
		claude = `{"type":"user","uuid":"a","message":{"role":"user","content":"<command-name>/clear</command-name>"}}
{"type":"user","uuid":"b","parentUuid":"a","isMeta":true,"message":{"role":"user","content":"Injected."}}
{"type":"user","uuid":"c","parentUuid":"b","message":{"role":"user","content":"m"}}
`
		codex = `{"type":"session_meta","payload":{"id":"` + id + `"}}
{"type":"response_item","payload":{"type":"message","role":"user","content":"<environment_context>e</environment_context>"}}
{"type":"response_item","payload":{"type":"message","role":"user","content":"m"}}
`
	)
	for name, log := range map[string][2]string{
		".claude/projects/p/" + id + ".jsonl":                   {claude, `{"type":"ai-title","aiTitle":"Named"}`},
		".codex/sessions/2026/01/01/rollout-t-" + id + ".jsonl": {codex, `{"type":"event_msg","payload":{"type":"thread_name_updated","thread_name":"Named"}}`},
		".pi/agent/sessions/p/1.jsonl":                          {piHeader + piLine(0), `{"type":"session_info","id":"n","parentId":"e1","name":"Named"}`},
		".dsh/sessions/p/d/session.v4.jsonl":                    {dshHeader + dshLine, `{"type":"session/title","seq":1,"data":{"title":"Named"}}`},
	} {
		for text, want := range map[string]string{log[0]: "m", log[0] + log[1] + "\n": "Named"} {
			home := scratchHome(t)
			write(t, filepath.Join(home.Dir, name), text)
			if sessions, err := described(t.Context(), home); err != nil || len(sessions) != 1 || sessions[0].About != want {
				t.Errorf("%s: %+v, %v; want %q", name, sessions, err, want)
			}
		}
	}
}

func TestAListHasTheWindowOfARefusalLongAgo(t *testing.T) {
	const (
		id      = "01000000-0000-7000-8000-000000000001"
		refusal = `"prompt is too long: 210000 tokens > 200000 maximum"`
		claude  = `{"type":"assistant","uuid":"z","message":{"role":"assistant","model":"m","content":"m"}}
{"type":"assistant","uuid":"a","parentUuid":"z","isApiErrorMessage":true,"message":{"role":"assistant","model":"m","content":` + refusal + `}}
{"type":"user","uuid":"b","parentUuid":"a","message":{"role":"user","content":"LONG"}}
{"type":"assistant","uuid":"c","parentUuid":"b","message":{"role":"assistant","content":"m","usage":{"input_tokens":90000},"model":"m"}}
`
		codex = `{"type":"session_meta","payload":{"id":"` + id + `"}}
{"type":"event_msg","payload":{"type":"error","message":` + refusal + `}}
{"type":"response_item","payload":{"type":"message","role":"user","content":"LONG"}}
{"type":"response_item","payload":{"type":"message","role":"assistant","content":"m"}}
{"type":"event_msg","payload":{"type":"token_count","info":{"last_token_usage":{"input_tokens":90000}}}}
`
		pi = piHeader + `{"type":"message","id":"a","message":{"role":"assistant","model":"m","stopReason":"error","errorMessage":` + refusal + `}}
{"type":"message","id":"b","parentId":"a","message":{"role":"user","content":"LONG"}}
{"type":"message","id":"c","parentId":"b","message":{"role":"assistant","model":"m","content":"m","usage":{"input":90000}}}
`
	)
	for name, log := range map[string]string{
		".claude/projects/p/" + id + ".jsonl":                   claude,
		".codex/sessions/2026/01/01/rollout-t-" + id + ".jsonl": codex,
		".pi/agent/sessions/p/1.jsonl":                          pi,
	} {
		home := scratchHome(t)
		write(t, filepath.Join(home.Dir, name), strings.Replace(log, "LONG", strings.Repeat("word ", 20_000), 1))
		if sessions, err := described(t.Context(), home); err != nil || len(sessions) != 1 || sessions[0].WindowOr(1_000_000) != 200_000 {
			t.Errorf("%s: %+v, %v", name, sessions, err)
		}
	}
}

func BenchmarkSessions(b *testing.B) {
	home, text := scratchHome(b), new(strings.Builder)
	text.WriteString(piHeader)
	for i := range 2000 {
		text.WriteString(piLine(i))
	}
	text.WriteString(`{"type":"message","id":"end","parentId":"e2000","message":{"role":"assistant","usage":{"input":9000}}}`)
	for i := range 1000 {
		write(b, filepath.Join(home.Dir, ".pi/agent/sessions", fmt.Sprint(i%20), fmt.Sprint(i, ".jsonl")), text.String())
	}
	for b.Loop() {
		if sessions, err := described(b.Context(), home); err != nil || len(sessions) != 1000 {
			b.Fatal(len(sessions), err)
		}
	}
}

func described(ctx context.Context, home agentlog.Home) ([]Session, error) {
	sessions, err := Sessions(ctx, home)
	if err != nil {
		return nil, err
	}
	return sessions, Describe(ctx, sessions)
}
