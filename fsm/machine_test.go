package fsm_test

import (
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/proof"
)

func TestRefusedStepChangesNothing(t *testing.T) {
	var (
		segment, finalize = fsm.Step{Event: fsm.Segment}, fsm.Step{Event: fsm.Finalize}
		dispatch          = func(call int) fsm.Step { return fsm.Step{Event: fsm.Dispatch, Call: call} }
		settle            = func(call int, code diag.Code) fsm.Step { return fsm.Step{Event: fsm.Settle, Call: call, Code: code} }
		fail              = func(code diag.Code) fsm.Step { return fsm.Step{Event: fsm.Fail, Code: code} }
		decide            = func(after, target int) fsm.Step {
			return fsm.Step{Event: fsm.Decide, Target: target, Replacement: history.Replacement{Generation: "1", TokensBefore: 100, TokensAfter: after}}
		}
		same = fsm.Evidence{Generation: "1"}
	)
	for name, c := range map[string]struct {
		steps []fsm.Step
		now   fsm.Evidence // of the last step
		want  diag.Code
	}{
		"dispatch while planned":        {[]fsm.Step{dispatch(1)}, same, diag.Internal},
		"decide while segmenting":       {[]fsm.Step{segment, decide(10, 0)}, same, diag.Internal},
		"finalize with a call out":      {[]fsm.Step{segment, dispatch(1), finalize}, same, diag.Internal},
		"settle twice":                  {[]fsm.Step{segment, dispatch(1), settle(1, ""), settle(1, "")}, same, diag.Internal},
		"back without an overflow":      {[]fsm.Step{finalize, dispatch(1), settle(1, diag.RateLimited), {Event: fsm.Overflow}}, same, diag.Internal},
		"decide on a failed call":       {[]fsm.Step{finalize, dispatch(1), settle(1, diag.SummaryEmpty), decide(10, 0)}, same, diag.Internal},
		"fail after an unclear write":   {[]fsm.Step{finalize, decide(10, 0), fail(diag.CommitUnknown)}, same, diag.Internal},
		"cancel after deciding":         {[]fsm.Step{finalize, decide(10, 0), fail(diag.Cancelled)}, same, diag.Internal},
		"close twice":                   {[]fsm.Step{fail(diag.Cancelled), fail(diag.Cancelled)}, same, diag.Internal},
		"one call past the budget":      {[]fsm.Step{segment, dispatch(1), dispatch(2), dispatch(3)}, same, diag.CallLimit},
		"one byte past the ceiling":     {[]fsm.Step{segment, {Event: fsm.Dispatch, Call: 1, Input: guard.Size{Bytes: 1}}}, same, diag.InputTooLarge},
		"dispatch on a revoked proof":   {[]fsm.Step{segment, dispatch(1)}, fsm.Evidence{Proof: proof.Standing{Revoked: true}}, diag.ProofRevoked},
		"decide on a changed source":    {[]fsm.Step{finalize, decide(10, 0)}, fsm.Evidence{Generation: "2"}, diag.SourceChanged},
		"decide on what is no smaller":  {[]fsm.Step{finalize, decide(100, 0)}, same, diag.NotSmaller},
		"decide on what would not fit ": {[]fsm.Step{finalize, decide(51, 50)}, same, diag.TargetExceeded},
	} {
		m, last := fsm.New(2), len(c.steps)-1
		for _, step := range c.steps[:last] {
			if err := m.Replay(step); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		state, spent := m.State(), m.Spent()
		if _, err := m.Allow(c.steps[last], c.now); diag.CodeOf(err) != c.want || m.State() != state || m.Spent() != spent {
			t.Errorf("%s: %v, and then %s with %d spent", name, err, m.State(), m.Spent())
		}
	}
}
