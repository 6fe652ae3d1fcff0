package sim

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/properties/internal/model"
	"github.com/compactx/compactx/txn"
)

// A process is one call of the engine, on a goroutine of its own.
type process struct {
	*world
	name   string
	run    *model.Run
	cancel context.CancelFunc
	proof  *proof.Proof
	log    strings.Builder

	lease    txn.Lease // the real one, while it is held
	leased   string    // its source
	delayed  func()    // a write that was reported as failed, and will yet land
	outage   bool      // the journal is out of its reach for good
	crashing bool

	at    *effect   // where its own goroutine waits
	calls []*effect // in flight, oldest first

	mu      sync.Mutex
	arrived []*effect
	exited  bool
	result  txn.Result
	failure error
}

// An effect is something that the engine is waiting for the world to do.
type effect struct {
	point   string // as scripts name it
	ctx     context.Context
	arrive  func()       // tells the model that the engine has asked
	perform func() error // does it for real
	garble  func()       // of a read: damages what it returns
	call    *call

	outcome chan error
}

var (
	errInjected = errors.New("an injected fault, quoting " + model.Secret)
	errPanic    = errors.New("an injected panic, quoting " + model.Secret)
)

// gate holds one of the engine's goroutines until the script lets it go on.
func (p *process) gate(e *effect) error {
	e.outcome = make(chan error)
	p.mu.Lock()
	p.arrived = append(p.arrived, e)
	p.mu.Unlock()
	err := <-e.outcome
	if err == errPanic { //nolint:errorlint // it is never wrapped
		panic(err)
	}
	return err
}

func (w *world) newProcess(run *model.Run) *process {
	w.count++
	p := &process{world: w, name: "p" + strconv.Itoa(w.count), run: run}
	w.live = append(w.live, p)
	w.model.Start(run)
	return p
}

// start runs work up to its first effect.
func (p *process) start(work func(context.Context) (txn.Result, error)) {
	ctx, cancel := context.WithCancel(context.Background())
	p.cancel = cancel
	go func() {
		var result txn.Result
		var err error
		defer func() {
			// Plan and Sweep hold no bracket open, so they may let a panic through.
			if value := recover(); value == errPanic { //nolint:errorlint // it is never wrapped
				err = diag.Of(errPanic)
			} else if value != nil {
				panic(value)
			}
			p.mu.Lock()
			defer p.mu.Unlock()
			p.exited, p.result, p.failure = true, result, err
		}()
		result, err = work(ctx)
	}()
	p.rest()
}

// rest waits until no goroutine of the engine can go on, and takes stock.
func (w *world) rest() {
	synctest.Wait()
	for _, p := range slices.Clone(w.live) {
		p.mu.Lock()
		arrived, exited := p.arrived, p.exited
		p.arrived = nil
		p.mu.Unlock()
		for _, e := range arrived {
			if e.call != nil {
				p.calls = append(p.calls, e)
			} else {
				p.at = e
			}
			if e.arrive != nil && !p.crashing {
				e.arrive()
			}
		}
		if exited {
			p.exit()
		}
	}
}

func (p *process) exit() {
	p.cancel()
	p.lapse()
	p.live = slices.DeleteFunc(p.live, func(q *process) bool { return q == p })
	p.model.Require(len(p.calls) == 0, model.BracketCloses, "a call outlived its run")
	for _, e := range p.calls {
		e.outcome <- errInjected
	}
	if p.crashing {
		return
	}
	outcome := string(p.result.State)
	if p.failure != nil {
		code := diag.CodeOf(p.failure)
		p.Codes[code]++
		outcome = "the error " + string(code)
		if code == diag.IndivisibleUnit && p.provider.verbose {
			p.model.Forget() // a fold cannot go on from a summary that leaves no room for the next unit
		}
	} else if outcome == "" {
		outcome = "nothing to do"
	}
	if p.result.Committed() && p.result.Reused > 0 {
		p.Paths["reuse"]++
		outcome += ", reusing " + strconv.Itoa(p.result.Reused)
	}
	p.note("%s returns %s", p.name, outcome)
	p.model.Returned(p.run, p.result, p.failure)
	p.model.Shown("the log", p.log.String())
}

func (p *process) alive() bool { return slices.Contains(p.live, p) }

// point names what the process waits for. Calls are answered only while its own
// goroutine is at no gate, so that it never has two things to choose from.
func (p *process) point() string {
	switch {
	case p.at != nil:
		return p.at.point
	case len(p.calls) > 0:
		return "call"
	default:
		return "timer"
	}
}

// resolve ends an effect with err.
func (p *process) resolve(e *effect, err error) {
	if e == p.at {
		p.at = nil
	}
	p.calls = slices.DeleteFunc(p.calls, func(c *effect) bool { return c == e })
	p.run.Panicked = p.run.Panicked || errors.Is(err, errPanic)
	e.outcome <- err
	p.rest()
}

// step lets the next thing happen as it would in a healthy world.
func (p *process) step() {
	switch e := p.at; {
	case e == nil && len(p.calls) > 0:
		p.answer(p.calls[0], "ok")
	case e == nil:
		p.wait(time.Second)
	case p.crashing, p.outage && e.journals():
		p.resolve(e, errInjected)
	case e.ctx.Err() != nil:
		p.resolve(e, e.ctx.Err())
	default:
		p.resolve(e, e.perform())
	}
}

// maxSteps is far more than any script's compaction takes.
const maxSteps = 20_000

// until steps the process to a point, and reports whether it got there.
func (p *process) until(point string) bool {
	for steps := 0; p.alive() && p.point() != point; steps++ {
		if steps == maxSteps {
			panic("the engine does not finish:\n" + p.trace.String())
		}
		p.step()
	}
	return p.alive()
}

func (p *process) finish() { p.until("") }

// wait lets time pass. A write that is held up meanwhile may time out.
func (w *world) wait(d time.Duration) {
	for _, p := range w.live {
		p.run.Troubled = p.run.Troubled || p.at != nil
	}
	time.Sleep(d)
	w.rest()
}

// crash is a SIGKILL: nothing that the process does from now on has any effect,
// and its lease is gone. Its goroutines are then let run out.
func (p *process) crash() {
	p.crashing = true
	p.lapse()
	p.cancel()
	p.rest()
	p.finish()
}

func (w *world) crashAll() {
	for len(w.live) > 0 {
		w.live[0].crash()
	}
}

// lapse takes the lease away without the process knowing.
func (p *process) lapse() {
	if p.lease != nil && p.leased != "" {
		p.land()
		p.must(errors.Wrap(p.outside(p.lease.Release), "Release"))
		p.leased, p.run.Lapsed = "", true
	}
}

// land lets a delayed write reach the journal.
func (p *process) land() {
	if write := p.delayed; write != nil {
		p.delayed = nil
		write()
	}
}

// revoke withdraws the proof. Revoke waits for a journal write that is under
// way, so that is finished first.
func (p *process) revoke() {
	for p.alive() && p.at != nil && p.at.journals() && p.lease != nil && p.at.point != "release" {
		p.step()
	}
	if p.proof == nil || !p.alive() {
		return
	}
	p.proof.Revoke()
	p.run.Unproven, p.run.Stopped = true, true
	for _, e := range p.calls {
		p.model.Require(e.ctx.Err() != nil, model.NothingStale, "Revoke returned while a call was still live")
	}
	p.rest()
}

// fail ends the effect that the process waits for with a fault.
func (p *process) fail(fault string) {
	e, err := p.at, errInjected
	switch {
	case e == nil || strings.HasPrefix(e.point, "wrote:") && fault != "panic":
		p.note("no effect: %s is at %s", p.name, p.point())
		return
	case fault == "unacknowledged":
		_ = e.perform()
	case fault == "delayed" && strings.HasPrefix(e.point, "write:"):
		p.land()
		p.delayed = func() { _ = e.perform() }
		err = diag.Wrap(err, diag.ConnectionLost, "") // a name does not make it certain
	case fault == "refused" && e.journals():
		err = diag.Wrap(err, diag.StoreFull, "")
	case fault == "refused" && e.point == "apply":
		err = diag.Wrap(err, diag.WriteFailed, "")
	case fault == "garbled" && e.garble != nil:
		err = e.perform()
		e.garble()
		p.model.Forget()
	case fault == "panic":
		err = errPanic
	}
	p.run.Troubled = p.run.Troubled || !strings.HasPrefix(e.point, "wrote:")
	p.resolve(e, err)
}

// journals reports whether the effect is the journal's to carry out.
func (e *effect) journals() bool {
	return e.point == "acquire" || e.point == "read" || e.point == "release" || strings.HasPrefix(e.point, "write:")
}
