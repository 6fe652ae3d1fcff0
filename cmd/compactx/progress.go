package main

import (
	"os"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/txn"
)

// A progress draws a bar over the summaries that a transaction has really
// finished. The zero value draws nothing.
type progress struct {
	display *mpb.Progress
	bar     *mpb.Bar
}

// newProgress returns a bar on standard error, if that is a terminal with no log on it.
func (a *app) newProgress() *progress {
	if f, ok := a.stderr.(*os.File); !ok || a.verbose || !term.IsTerminal(int(f.Fd())) {
		return &progress{}
	}
	return &progress{display: mpb.New(mpb.WithOutput(a.stderr), mpb.WithWidth(40))}
}

func (p *progress) observe(e txn.Event) {
	if p.display != nil && p.bar == nil && e.Event == fsm.Dispatch {
		p.bar = p.display.AddBar(0,
			mpb.PrependDecorators(decor.Name("Summarising "), decor.CountersNoUnit("%d/%d")),
			mpb.AppendDecorators(decor.Elapsed(decor.ET_STYLE_GO)))
	}
	if p.bar != nil {
		p.bar.SetTotal(int64(e.Total), false)
		p.bar.SetCurrent(int64(e.Done))
	}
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
