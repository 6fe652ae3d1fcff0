package interop

import (
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

// Each agent is resumed after each of two compactions, and again after each is undone.
func TestUndoAfterTheAgentHasResumed(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	shared := func(name string, settings ...string) func(box, session, ...string) []request {
		return func(b box, s session, steps ...string) []request {
			which := s.id
			if name == "pi" && s.path != "" {
				which = s.path
			}
			return b.drive(name, settings, which, steps...)
		}
	}
	for _, a := range []struct {
		name, protocol string
		drive          func(b box, s session, steps ...string) []request
	}{
		{"claude", mockprovider.Anthropic, shared("claude")},
		{"codex", mockprovider.Responses, shared("codex")},
		{"codex on gpt-6", mockprovider.Responses, shared("codex", "CODEX_MODEL=gpt-6.2-sol")},
		{"pi", mockprovider.Anthropic, shared("pi", "XARGS=--provider mocka --model mock-a")},
		{"pi 1.11", mockprovider.Anthropic, shared("pi", "PI=pi-next", "XARGS=--provider mocka --model mock-a")},
		{"dsh", mockprovider.OpenAI, func(b box, s session, steps ...string) []request {
			if s.path == "" {
				return b.dsh(10*dshWindow, []string{"SID=s1"}, steps...)
			}
			return b.dsh(10*dshWindow, []string{"SID=s1", "RESUME=1"}, steps...)
		}},
	} {
		t.Run(a.name, func(t *testing.T) {
			b := newBox(t)
			planted := facts(lastOf(a.drive(b, session{id: "-"}, "grow:4")).body.Raw())
			s := b.onlySession()
			var prompts []string
			probe := func(prompt string, steps ...string) request {
				prompts = append(prompts, prompt)
				return lastOf(a.drive(b, s, append(steps, prompt)...))
			}
			for _, keep := range []string{"14000", "0"} {
				b.compactx("compact", s.id, "--in-place", "--closed", "--target-window", "200000", "--keep-tokens", keep)
				if sent := probe("PROBE after keeping "+keep, "grow:1"); !strings.Contains(allText(sent.body), "<checkpoint") {
					t.Fatal("the agent did not resume from the checkpoint")
				}
			}

			for left := 1; left >= 0; left-- {
				b.compactx("undo", s.id, "--closed")
				shown := b.compactx("show", s.id)
				sent := probe("PROBE after undoing " + strings.Repeat("again ", 1-left))
				text := allText(sent.body)
				expectSent(t, shown, view{text, -1})
				if sent.compaction || strings.Count(text, "<checkpoint") != left {
					t.Errorf("the agent compacts, or sends other than %d checkpoints", left)
				}
				for _, prompt := range prompts {
					if !strings.Contains(text, strings.TrimSpace(prompt)) {
						t.Errorf("%q is lost", prompt)
					}
				}
				// The agents' mock signs all thinking alike, so signatures are counted below.
				if err := mockprovider.Accept(a.protocol, sent.body.Raw(), 0); err != nil && !strings.Contains(err.Error(), "signature") {
					t.Error(err)
				}
				if left > 0 {
					continue
				}
				if back := facts(sent.body.Raw()); slices.ContainsFunc(planted, func(f string) bool { return !slices.Contains(back, f) }) {
					t.Errorf("of %v, only %v are back", planted, back)
				}
				if size, ours := len(sent.body.Raw())/4, jsonl.Int(shown.Get("tokens")); ours < size*85/100 {
					t.Errorf("%d tokens are sent, and %d were shown", size, ours)
				}
				if signed := strings.Count(string(sent.body.Raw()), `"signature"`); a.protocol == mockprovider.Anthropic && signed != 4 {
					t.Errorf("%d replies have signed thinking, and 4 came before any checkpoint", signed)
				}
			}
		})
	}
}
