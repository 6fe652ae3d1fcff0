package host_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/txn"
)

// wantNotice reads the board, which shows nothing if status is empty.
func (r *rig) wantNotice(board *host.Board, status host.Status) host.Notice {
	r.t.Helper()
	notice, shown := board.Read(r.t.Context(), r.Agent)
	if notice.Status != status || shown != (status != "") {
		r.t.Fatalf("the notice is %#v, want %q", notice, status)
	}
	return notice
}

func TestALossIsDisclosedForAsLongAsItRuns(t *testing.T) {
	slowly(t, func(t *testing.T, r *rig) {
		var board host.Board
		r.wantNotice(&board, "")
		r.start(host.Demand{VisibleHistory: true})
		board.Dismiss(r.wantNotice(&board, host.Running))
		time.Sleep(slow - 1)
		if n := r.wantNotice(&board, host.Running); !n.Expires.IsZero() || !strings.Contains(n.String(), proof.Disclosure) {
			t.Errorf("the notice is %#v", n)
		}
		job := r.wantJob(host.Completed, "")
		if n := r.wantNotice(&board, host.Completed); n.Operation != job.Result.ID || n.String() != "The history was compacted. "+proof.Disclosure {
			t.Errorf("the notice is %#v", n)
		}
	})
}

func TestSuccessIsShownForEightSecondsFromTheFirstCurrentRead(t *testing.T) {
	r, now := newRig(t, host.Config{}, 5000), time.Unix(0, 0)
	board := &host.Board{Now: func() time.Time { return now }}
	must(r.Compact(t.Context(), host.Demand{}))
	departed, cancel := context.WithCancel(t.Context())
	cancel()
	if _, shown := board.Read(departed, r.Agent); shown {
		t.Error("a cancelled read showed a notice")
	}
	now = now.Add(time.Hour)
	expires := now.Add(8 * time.Second)
	for _, now = range []time.Time{now, expires.Add(-1)} {
		if n := r.wantNotice(board, host.Completed); n.Expires != expires {
			t.Errorf("it expires at %v, want %v", n.Expires, expires)
		}
	}
	now = expires
	r.wantNotice(board, "")

	var other host.Board
	other.Dismiss(r.wantNotice(&other, host.Completed))
	r.wantNotice(&other, "")
}

func TestADismissalCoversOneStatusOfOneOperation(t *testing.T) {
	slowly(t, func(t *testing.T, r *rig) {
		var board host.Board
		for range 2 {
			r.start(host.Demand{})
			board.Dismiss(r.wantNotice(&board, host.Running))
			r.wantNotice(&board, "")
			must(r.Cancel())
			r.wantJob(host.Cancelled, diag.Cancelled)
			r.wantNotice(&board, host.Cancelled)
			time.Sleep(time.Hour)
			markers := len(r.markers())
			board.Dismiss(r.wantNotice(&board, host.Cancelled))
			if r.wantNotice(&board, ""); len(r.markers()) != markers {
				t.Error("dismissing wrote a marker")
			}
		}
	})
}

func TestABoardRemembers128Notices(t *testing.T) {
	var board host.Board
	r := newRig(t, host.Config{}, 9000)
	r.model.failWith(diag.AuthFailed)
	r.before()
	notice := r.wantNotice(&board, host.Failed)
	board.Dismiss(notice)
	for i := range 128 {
		r.wantNotice(&board, "")
		notice.Source = fmt.Sprint(i)
		board.Dismiss(notice)
	}
	r.wantNotice(&board, host.Failed)
}

func TestAnotherProcessReadsTheNoticeFromTheJournal(t *testing.T) {
	r := newRig(t, host.Config{}, 0)
	r.foreign(9000)
	r.before()
	if here, there := r.wantNotice(new(host.Board), host.Blocked), newRig(t, host.Config{Journal: r.journal}, 0).wantNotice(new(host.Board), host.Blocked); here != there {
		t.Errorf("%#v here, and %#v there", here, there)
	}
}

func TestAFailureWithNoTransactionHasANoticeUntilTheNextOutcome(t *testing.T) {
	r := newRig(t, host.Config{}, 1000)
	r.change(func(h *history.History) { h.Tools = []byte(words(trigger + 1)) })
	r.before()
	if n := r.wantNotice(new(host.Board), host.Failed); n.Code != diag.HeadTooLarge {
		t.Errorf("the notice is %#v", n)
	}
	r.source.Set(history.History{Messages: chat(9000)})
	r.before()
	r.wantNotice(new(host.Board), host.Completed)
}

type unsure struct{ txn.Source }

func (unsure) Apply(context.Context, history.Replacement) error { return errors.New("no answer") }

type unreadable struct{ txn.Journal }

func (unreadable) Read(context.Context, marker.Query) iter.Seq2[marker.Marker, error] {
	return func(yield func(marker.Marker, error) bool) { yield(marker.Marker{}, errors.New("no answer")) }
}

func TestAnOutcomeThatIsNotKnownIsUnavailable(t *testing.T) {
	newRig(t, host.Config{Journal: unreadable{}}, 0).wantNotice(new(host.Board), host.Unavailable)

	r := newRig(t, host.Config{}, 9000)
	wantCode(t, must(r.host.Agent(unsure{r.source}).BeforeRequest(t.Context())).Failure, diag.CommitUnknown)
	r.wantNotice(new(host.Board), host.Unavailable)
	r.before()
	r.wantNotice(new(host.Board), host.Completed)
}
