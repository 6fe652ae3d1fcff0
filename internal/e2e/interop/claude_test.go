package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

func init() {
	const window = 200_000
	agents = append(agents, agent{
		name: "claude", protocol: mockprovider.Anthropic, window: window, movesContext: true,
		grow: func(b box) request { // with its default model, whose window is larger
			return lastOf(b.drive("claude", []string{"DISABLE_AUTO_COMPACT=1"}, "-", "grow:60"))
		},
		resume: func(b box, s session, steps ...string) []request {
			return b.drive("claude", []string{fmt.Sprint("WINDOW=", window), "XARGS=--model claude-sonnet-4-5"}, s.id, steps...)
		},

		corpus:  "sessions/claude-code/*.jsonl",
		install: func(b box, path string) string { return b.write(filepath.Base(path), b.read(path)) },
		sends: func(b box, path string) view {
			b.check(os.RemoveAll(b.path("home/.claude")))
			b.run("/usr/bin/env", "KEEP="+b.dir, b.rig("agents/resume-claude.sh"), path)
			messages := lastOf(b.requests()).body.Get("messages")
			expectSameCalls(b, b.compactx("show", path), messages)
			return view{allText(messages), -1}
		},
	})
}

// drive takes steps in a session of an agent, or in a new one for "-".
func (b box) drive(agent string, settings []string, session string, steps ...string) []request {
	b.Helper()
	return b.boxed(slices.Concat(settings, []string{"LIMIT=300", "node", b.rig("agents/drive.mjs"), agent, session}, steps)...)
}

func lastOf(requests []request) request { return requests[len(requests)-1] }

// expectSameCalls checks that show has the thinking, calls and results of a
// Messages request: none more, none fewer, and in its order.
func expectSameCalls(b box, shown, messages jsontree.Value) {
	b.Helper()
	var got, want []string
	for m := range shown.Get("messages").Items() {
		for part := range m.Get("parts").Items() {
			if id := part.Get("call_id"); id.Exists() || part.Get("kind").Is("reasoning") {
				got = append(got, id.Or(part.Get("text")).Text())
			}
		}
	}
	for m := range messages.Items() {
		for block := range m.Get("content").Items() {
			if id := block.Get("id").Or(block.Get("tool_use_id")).Or(block.Get("thinking")); id.Exists() {
				want = append(want, id.Text())
			}
		}
	}
	if !slices.Equal(got, want) {
		b.Errorf("shown: %.30q\nsent: %.30q", got, want)
	}
}

// A log of an earlier release gets copies of its tail, and not a list of it.
func TestClaudeSendsNoSignedThinkingAfterACheckpoint(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	for _, release := range []string{"2.1.358", "2.0.0"} {
		t.Run(release, func(t *testing.T) {
			b := newBox(t)
			signed := func(r request) bool { return strings.Contains(string(r.body.Raw()), `"signature"`) }
			if !signed(lastOf(b.drive("claude", nil, "-", "grow:4"))) {
				t.Fatal("the session has no signed thinking")
			}
			s := b.onlySession()
			b.check(os.WriteFile(s.path, []byte(strings.ReplaceAll(string(b.read(s.path)), `"version":"2.1.358"`, `"version":"`+release+`"`)), 0o600))
			for _, keep := range []string{"28000", "14000"} {
				b.compactx("compact", s.id, "--in-place", "--target-window", "200000", "--keep-tokens", keep)
			}
			shown, sent := b.compactx("show", s.id), lastOf(b.drive("claude", nil, s.id, "PROBE"))
			expectSent(t, shown, view{allText(sent.body), -1})
			expectSameCalls(b, shown, sent.body.Get("messages"))
			if signed(sent) || !strings.Contains(string(sent.body.Raw()), `"tool_result"`) {
				t.Error("the tail has no results, or still has its thinking")
			}
		})
	}
}

func (b box) onlySession() session {
	b.Helper()
	listed := b.compactx("sessions").Get("sessions")
	if length(listed) != 1 {
		b.Fatalf("sessions: %s", listed.Raw())
	}
	return session{listed.First().Get("id").Text(), listed.First().Get("path").Text()}
}

func TestAnOpenSessionIsRefused(t *testing.T) {
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	for _, name := range []string{"claude", "codex"} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t)
			b.drive(name, nil, "-", "grow:3")
			s := b.onlySession()
			const script = `node "$O/drive.mjs" $1 $2 PROBE sleep:4 & until [ -s "$LOG" ]; do sleep .1; done; sleep 1
				"$3" compact $2 --in-place --keep-tokens 0 --json >../report.json; wait`
			b.boxed("sh", "-c", script, "sh", name, s.id, filepath.Join(binaries, "compactx"))
			if report := b.parse(b.read(b.path("report.json"))); !report.Get("code").Is("session-open") {
				t.Errorf("while it is open: %s", report.Raw())
			}
			if report := b.compactx("compact", s.id, "--in-place", "--keep-tokens", "0"); !report.Get("state").Is("committed") {
				t.Errorf("once it is closed: %s", report.Raw())
			}
		})
	}
}
