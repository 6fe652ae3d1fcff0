package main

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/txn"
)

// A progress draws a bar over the summaries that a transaction has really
// finished. The zero value draws nothing.
type progress struct {
	display *mpb.Progress
	bar     *mpb.Bar
	waiting atomic.Pointer[txn.Wait] // the bar is drawn on a goroutine of its own
}

// newProgress returns a bar on standard error, if that is a terminal with no log on it.
func (a *app) newProgress() *progress {
	if f, ok := a.stderr.(*os.File); !ok || a.verbose || !term.IsTerminal(int(f.Fd())) {
		return &progress{}
	}
	return &progress{display: mpb.New(mpb.WithOutput(a.stderr), mpb.WithWidth(24))}
}

func (p *progress) observe(e txn.Event) {
	if e.Event == fsm.Dispatch {
		p.waiting.Store(nil)
		p.show()
	}
	if p.bar != nil {
		p.bar.SetTotal(int64(e.Total), false)
		p.bar.SetCurrent(int64(e.Done))
	}
}

func (p *progress) wait(w txn.Wait) {
	p.waiting.Store(&w)
	p.show()
}

func (p *progress) show() {
	if p.display != nil && p.bar == nil {
		p.bar = p.display.AddBar(0,
			mpb.PrependDecorators(decor.Name("Summarising "), decor.CountersNoUnit("%d/%d")),
			mpb.AppendDecorators(decor.Elapsed(decor.ET_STYLE_GO), decor.Any(func(decor.Statistics) string { return describeWait(p.waiting.Load()) })))
	}
}

func describeWait(w *txn.Wait) string {
	if w == nil || time.Until(w.Until) <= 0 {
		return ""
	}
	reason := "the provider failed"
	switch w.Reason { //nolint:exhaustive // the rest are failures
	case diag.RateLimited:
		reason = "rate limit"
	case diag.ProviderUnavailable:
		reason = "provider overloaded"
	}
	return fmt.Sprintf(", waiting %s: %s", max(time.Second, time.Until(w.Until).Round(time.Second)), reason)
}

// stop takes the bar off the screen.
func (p *progress) stop() {
	if p.bar != nil {
		p.bar.Abort(true)
	}
	if p.display != nil {
		p.display.Wait()
	}
}
