package properties_test

import (
	"slices"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
)

// A naiveMachine says which steps are allowed, with no table.
type naiveMachine struct {
	state         fsm.State
	budget, spent int
	inFlight      map[int]bool
	settled       diag.Code // by the step just before
}

func (n *naiveMachine) allows(s fsm.Step) (next fsm.State, ok bool) {
	planned, segmenting, final, committing := n.state == "planned", n.state == "segmenting", n.state == "final", n.state == "committing"
	quiet, r := len(n.inFlight) == 0, s.Replacement
	switch s.Event {
	case fsm.Segment:
		return "segmenting", planned
	case fsm.Finalize:
		return "final", (planned || segmenting) && quiet
	case fsm.Overflow:
		return "segmenting", final && n.settled == diag.ContextOverflow
	case fsm.Dispatch:
		fits := s.Input.Tokens <= s.Ceiling.Tokens && s.Input.Bytes <= s.Ceiling.Bytes
		return n.state, (segmenting || final && quiet) && s.Call == n.spent+1 && n.spent < n.budget && fits
	case fsm.Settle:
		return n.state, (segmenting || final) && n.inFlight[s.Call]
	case fsm.Decide:
		return "committing", final && quiet && n.settled == "" && r.TokensAfter < r.TokensBefore && r.TokensAfter <= s.Target
	case fsm.Applied:
		return "committed", committing
	case fsm.Fail:
		return "closed-failed", s.Code != "" && (planned || segmenting || final || committing && s.Code == diag.SourceChanged)
	default:
		return "", false
	}
}

func (n *naiveMachine) take(s fsm.Step, next fsm.State) {
	n.state, n.settled = next, ""
	if s.Event == fsm.Dispatch {
		n.spent++
		n.inFlight[s.Call] = true
	}
	if s.Event == fsm.Settle {
		delete(n.inFlight, s.Call)
		n.settled = s.Code
	}
}

// steps returns every step that a small alphabet allows.
func steps() (all []fsm.Step) {
	ceiling := guard.Size{Tokens: 10, Bytes: 10}
	for _, event := range []fsm.Event{fsm.Open, fsm.Segment, fsm.Finalize, fsm.Overflow, fsm.Applied} {
		all = append(all, fsm.Step{Event: event})
	}
	for _, code := range []diag.Code{"", diag.ContextOverflow, diag.SourceChanged} {
		all = append(all, fsm.Step{Event: fsm.Fail, Code: code})
	}
	for _, after := range []int{8, 9, 10} {
		for _, target := range []int{8, 20} {
			all = append(all, fsm.Step{Event: fsm.Decide, Target: target, Replacement: history.Replacement{TokensBefore: 10, TokensAfter: after}})
		}
	}
	for call := 1; call <= 3; call++ {
		for _, input := range []guard.Size{ceiling, {Tokens: 11}, {Bytes: 11}} {
			all = append(all, fsm.Step{Event: fsm.Dispatch, Call: call, Input: input, Ceiling: ceiling})
		}
		for _, code := range []diag.Code{"", diag.ContextOverflow, diag.SummaryEmpty} {
			all = append(all, fsm.Step{Event: fsm.Settle, Call: call, Code: code})
		}
	}
	return all
}

// The planner never asks for most of what the machine forbids, so the scripts
// cannot show that it would refuse. This tries every step in every state that
// a budget of two calls allows.
func TestMachineAllowsOnlyWhatItShould(t *testing.T) {
	const budget = 2
	alphabet := steps()
	replay := func(path []fsm.Step) (*fsm.Machine, *naiveMachine) {
		m, n := fsm.New(budget), &naiveMachine{state: "planned", budget: budget, inFlight: map[int]bool{}}
		for _, step := range path {
			next, _ := n.allows(step)
			n.take(step, next)
			_ = m.Replay(step) // it was allowed when the path was found
		}
		return m, n
	}
	for paths := [][]fsm.Step{nil}; len(paths) > 0; paths = paths[1:] {
		path := paths[0]
		m, n := replay(path)
		for _, step := range alphabet {
			next, allowed := n.allows(step)
			if !allowed {
				next = n.state
			}
			if err := m.Replay(step); (err == nil) != allowed || m.State() != next {
				t.Fatalf("%s in %s gave %v: the step is %+v, after %+v", step.Event, n.state, err, step, path)
			}
			if allowed {
				paths = append(paths, append(slices.Clip(path), step))
				m, n = replay(path)
			}
		}
	}
}
