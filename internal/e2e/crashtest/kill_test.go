//go:build linux

package crashtest

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
)

var kills = flag.Int("kills", 6, "how many runs TestKill kills")

// A run has three phases, of very different lengths: up to its first call, up
// to its last, and the commit. Each gets a third of the kills, at an even spread.
const phases = 3

func TestKill(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	lengths := [phases]time.Duration{time.Hour, time.Hour, time.Hour}
	found := map[string]int{}
	for killed, tries := 0, 0; killed < *kills && !t.Failed(); tries++ {
		if tries > 20**kills {
			t.Fatalf("only %d of %d runs were still alive to be killed", killed, tries)
		}
		t.Run("run", func(t *testing.T) {
			phase := killed % phases
			if where := killOnce(t, phase, time.Duration(random.Int64N(int64(lengths[phase]))), &lengths); where != "" {
				found[where]++
				killed++
			}
		})
	}
	t.Log("the kills found the transaction:", found)
}

// killOnce kills a run some time into a phase, checks what it left, and says
// how far it had got. If the run ends first, it notes how long its phases took.
func killOnce(t *testing.T, phase int, delay time.Duration, lengths *[phases]time.Duration) string {
	begun := make(chan time.Time, phases)
	var first, last sync.Once
	r := newRig(t, func(req mockprovider.Request, _ *mockprovider.Reply) {
		first.Do(func() { begun <- time.Now() })
		if strings.Contains(req.Text, "the next step") { // only the last segment is asked for it
			last.Do(func() { begun <- time.Now() })
		}
	})
	cmd := r.compactCommand()
	begun <- time.Now()
	r.must(cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // its state says how it ended
		close(exited)
	}()

	var starts []time.Time
	var strike <-chan time.Time
	for running := true; running; {
		select {
		case at := <-begun:
			if starts = append(starts, at); len(starts) == phase+1 {
				strike = time.After(delay)
			}
		case <-strike:
			_ = cmd.Process.Kill() // it may just have ended
		case <-exited:
			running = false
		}
	}
	if cmd.ProcessState.Exited() {
		if !cmd.ProcessState.Success() {
			t.Fatalf("a run that was left alone ended with %v", cmd.ProcessState)
		}
		for i, end := range append(starts[1:], time.Now())[:min(phases, len(starts))] {
			lengths[i] = end.Sub(starts[i])
		}
		return ""
	}

	died, changed := time.Now(), r.compacted()
	markers := slices.DeleteFunc(r.finishes(), func(m marker.Marker) bool { return m.Time.After(died) })
	if left, _ := os.ReadDir(filepath.Dir(r.file)); len(left) != 1 {
		t.Errorf("files were left beside the history: %v", left)
	}
	if out, err := r.command("undo", r.file).CombinedOutput(); err != nil || r.compacted() {
		t.Errorf("undo ended with %v, and printed %s", err, out)
	}
	if len(markers) == 0 {
		return "unopened"
	}
	state := markers[len(markers)-1].State
	if state == fsm.Committing && changed {
		return "committing, applied"
	}
	return string(state)
}

func TestEightProcessesCommitOnce(t *testing.T) {
	const racers = 8
	// Held, the winner gets no answer until the others have left, so all eight overlap.
	for _, held := range []bool{true, false} {
		hold, release := context.WithTimeout(t.Context(), time.Minute)
		r := newRig(t, func(mockprovider.Request, *mockprovider.Reply) { <-hold.Done() })
		outcomes := make(chan outcome)
		for range racers {
			go func() { outcomes <- r.compact() }()
		}
		commits := 0
		for i := range racers {
			if !held || i == racers-1 {
				release()
			}
			switch o := <-outcomes; {
			case o.State == fsm.Committed:
				commits++
			case o.Code != diag.Busy && (held || o.Code != ""):
				t.Errorf("a loser got %+v", o)
			}
		}
		release()
		if markers := r.finishes(); commits != 1 || count(markers, fsm.Open) != 1 {
			t.Errorf("%d processes committed, in %d transactions", commits, count(markers, fsm.Open))
		}
	}
}
