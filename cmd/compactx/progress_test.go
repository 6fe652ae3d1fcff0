package main

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vbauerster/mpb/v8"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

func TestBarAppearsWithTheFirstCallAndOnlyOnATerminal(t *testing.T) {
	var screen bytes.Buffer
	if p := (&app{stderr: &screen}).newProgress(); p.display != nil {
		t.Error("a bar is drawn into a pipe")
	}
	p := &progress{display: mpb.New(mpb.WithOutput(&screen))}
	defer p.stop()
	if p.observe(txn.Event{Marker: marker.Marker{Event: fsm.Open}, Total: 4}); p.bar != nil {
		t.Fatal("a bar is drawn before any call")
	}
	p.observe(txn.Event{Marker: marker.Marker{Event: fsm.Dispatch}, Total: 4})
	p.observe(txn.Event{Marker: marker.Marker{Event: fsm.Settle}, Done: 4, Total: 6}) // the plan has grown
	if p.bar.Current() != 4 || p.bar.Completed() {
		t.Errorf("the bar is at %d; completed: %v", p.bar.Current(), p.bar.Completed())
	}
}

func TestTheBarSaysWhatItWaitsForAndHowLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wait := &txn.Wait{Reason: diag.RateLimited, Until: time.Now().Add(45 * time.Second)}
		for _, want := range []string{", waiting 45s: rate limit", ", waiting 15s: rate limit", ""} {
			if got := describeWait(wait); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			time.Sleep(30 * time.Second)
		}
	})
}
