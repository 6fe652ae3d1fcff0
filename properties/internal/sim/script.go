package sim

import (
	"cmp"
	"context"
	"flag"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/properties/internal/author"
	"github.com/compactx/compactx/properties/internal/model"
	"github.com/compactx/compactx/txn"
)

// Faults are the ways in which an effect can fail.
var Faults = []string{"lost", "unacknowledged", "delayed", "refused", "garbled", "panic"}

// do carries out one line of a script.
func (w *world) do(command string, args []string) {
	switch {
	case command == "route":
		w.setRoute(args)
	case command == "history" && len(args) > 0 && w.model == nil:
		format, ok := author.Formats[args[0]]
		w.expect(ok, "a format")
		w.author.Format = format
		w.create(w.author.History(w.turns(args[1:])...))
	case w.model == nil:
		w.expect(false, "a history first")
	case w.asHost(command, args), w.asCaller(command, args):
	case len(w.live) == 0:
		w.expect(slices.Contains(directions, command), "a command, not "+command)
		w.note("no effect: nothing is running")
	default:
		w.live[len(w.live)-1].direct(command, args)
	}
}

func (w *world) expect(ok bool, what string) bool {
	return ok || w.must(errors.Newf("the script should give %s", what))
}

// parse reads a command's flags, and returns the words after them.
func (w *world) parse(args []string, define func(*flag.FlagSet)) []string {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	define(flags)
	w.must(flags.Parse(args))
	return flags.Args()
}

func (w *world) turns(words []string) (turns []author.Turn) {
	for _, word := range words {
		if turn, err := author.ParseTurn(word); w.must(err) {
			turns = append(turns, turn)
		}
	}
	return turns
}

func (w *world) setRoute(args []string) {
	v := &w.provider
	w.parse(args, func(f *flag.FlagSet) {
		f.IntVar(&v.window, "window", v.window, "")
		f.IntVar(&v.body, "body", 0, "")
		f.BoolVar(&v.native, "native", false, "")
		f.BoolVar(&v.images, "images", false, "")
		f.IntVar(&v.realWindow, "real-window", 0, "")
		f.IntVar(&v.realBody, "real-body", 0, "")
		f.BoolVar(&v.clips, "clips", false, "")
		f.IntVar(&v.perMinute, "per-minute", 0, "")
		f.IntVar(&v.tokenizer, "tokenizer", v.tokenizer, "")
		f.BoolVar(&v.verbose, "verbose", false, "")
	})
}

// asHost carries out a command that changes the world, if it is one.
func (w *world) asHost(command string, args []string) bool {
	h, arg := w.model.History, strings.Join(args, " ")
	switch command {
	case "set":
		w.standing = args
		w.model.Forget()
	case "append":
		w.append(w.author.Write(w.turns(args)...))
	case "edit":
		if i, err := strconv.Atoi(arg); arg == "head" {
			h.Head = w.author.Head()
		} else if w.expect(err == nil, "a message's index, or head") && len(h.Messages) > 0 {
			i = (i%len(h.Messages) + len(h.Messages)) % len(h.Messages)
			h.Messages = slices.Concat(h.Messages[:i], w.author.Write(author.Turn{Kind: "ask", Lines: 1}), h.Messages[i+1:])
		}
		w.rewrite(h)
	case "clear":
		h.Messages = w.author.Write(w.turns(args)...)
		w.rewrite(h)
	case "purge":
		w.purge()
	case "wait":
		if d, err := time.ParseDuration(arg); w.must(err) {
			w.wait(d)
		}
	case "switch":
		slices.Reverse(w.live)
	case "heal":
		w.heal()
	default:
		return false
	}
	return true
}

func (w *world) purge() {
	purger, ok := w.journal.(interface {
		Purge(context.Context, marker.Purge) (int, error)
	})
	for _, source := range w.sources() {
		if ok {
			w.must(w.outside(func(ctx context.Context) error { _, err := purger.Purge(ctx, marker.Purge{Source: source}); return err }))
		}
	}
	w.model.Forget()
}

// asCaller carries out a command that calls the engine, if it is one.
func (w *world) asCaller(command string, args []string) bool {
	switch command {
	case "compact", "preview", "summarise", "plan":
		w.compact(command, slices.Concat(w.standing, args))
	case "undo":
		if _, ok := w.subject.Source.(txn.Archive); !ok {
			w.note("no effect: the source is no archive")
			break
		}
		p := w.newProcess(&model.Run{})
		p.start(func(ctx context.Context) (txn.Result, error) {
			return txn.Undo(ctx, gatedJournal{p}, p.source().(txn.Archive))
		})
	case "recover":
		w.recover()
	case "sweep":
		w.sweep()
	default:
		return false
	}
	return true
}

func (w *world) recover() *process {
	p := w.newProcess(&model.Run{})
	p.start(func(ctx context.Context) (txn.Result, error) { return txn.Recover(ctx, gatedJournal{p}, p.source()) })
	return p
}

func (w *world) sweep() *process {
	p := w.newProcess(&model.Run{})
	p.start(func(ctx context.Context) (last txn.Result, _ error) {
		closed, err := txn.Sweep(ctx, gatedJournal{p})
		if len(closed) > 0 && err == nil {
			last = closed[len(closed)-1]
		}
		return last, err
	})
	return p
}

// settings are the flags of a compaction.
type settings struct {
	txn.Options
	fold, single, divide bool
	consent, proof       string
	window               int
}

func (w *world) settings(args []string) (s settings) {
	w.parse(args, func(f *flag.FlagSet) {
		f.BoolVar(&s.fold, "fold", false, "")
		f.BoolVar(&s.single, "single", false, "")
		f.BoolVar(&s.divide, "divide", false, "")
		f.IntVar(&s.MaxCalls, "calls", 0, "")
		f.IntVar(&s.Concurrency, "concurrency", 0, "")
		f.IntVar(&s.TargetWindow, "target", 0, "")
		f.IntVar(&s.KeepTokens, "keep", 0, "")
		f.BoolVar(&s.UsePrepared, "prepared", false, "")
		f.StringVar(&s.Directive, "directive", "", "")
		f.BoolVar(&s.KeepNotes, "notes", false, "")
		f.StringVar(&s.Focus, "focus", "", "")
		f.StringVar(&s.consent, "consent", "", "")
		f.StringVar(&s.proof, "proof", "", "")
		f.IntVar(&s.window, "window", w.provider.window, "")
	})
	if s.fold {
		s.Strategy = txn.Fold
	}
	if s.single {
		s.Segmentation = txn.SegmentNever
	} else if s.divide {
		s.Segmentation = txn.SegmentAlways
	}
	return s
}

// compact starts a compaction, a preview, a summary-only run or a plan.
func (w *world) compact(command string, args []string) *process {
	s, usual := w.settings(args), w.settings(w.standing)
	s.SummaryOnly = command == "summarise"
	if s.TargetWindow != usual.TargetWindow || s.KeepTokens != usual.KeepTokens || s.fold != usual.fold || s.SummaryOnly {
		w.model.Forget()
		defer w.model.Forget()
	}
	run := &model.Run{
		Route: w.route(), Budget: s.MaxCalls, Target: cmp.Or(s.TargetWindow, w.model.History.Window, s.window),
		Fold: s.fold, Single: s.single, Preview: command == "preview" || s.SummaryOnly, Consented: s.consent == "given",
		SummaryOnly: s.SummaryOnly, Directive: s.Directive, Focus: s.Focus,
	}
	run.Route.Limits.Window = s.window
	p := w.newProcess(run)
	source := p.source()
	if command == "preview" {
		source = txn.Preview(source)
	}
	opts := s.Options
	opts.Proof, opts.Consent = p.prove(s.proof, w.subject.Source.ID()), p.consent(s.consent, w.subject.Source.ID())
	opts.Observer, opts.Logger = p.observe, slog.New(slog.NewTextHandler(&p.log, &slog.HandlerOptions{Level: slog.LevelDebug}))

	var plan txn.Plan
	p.start(func(ctx context.Context) (txn.Result, error) {
		engine, err := txn.New(gatedJournal{p}, gatedSummarizer{p})
		switch {
		case err != nil:
			return txn.Result{}, err
		case command == "plan":
			plan, err = engine.Plan(ctx, source, opts)
			return txn.Result{State: "a plan"}, err
		}
		return engine.Compact(ctx, source, opts)
	})
	if command == "plan" {
		markers := len(w.model.Markers)
		p.finish()
		w.note("span %d, tail %d, calls %d, reused %d", plan.SpanMessages, plan.TailMessages, plan.Calls, plan.Reused)
		w.model.Require(len(w.model.Markers) == markers, model.AllOrNothing, "a plan wrote to the journal")
	}
	return p
}

func (p *process) prove(kind, source string) *proof.Proof {
	claim := proof.Claim{Source: source, Account: p.account}
	switch kind {
	case "expiring":
		claim.Expires = time.Now().Add(time.Second)
	case "other-source":
		claim.Source, p.run.Unproven = "other", true
	case "other-account":
		claim.Account, p.run.Unproven = "other", true
	default:
		p.expect(kind == "", "a kind of proof")
	}
	p.proof, p.run.Expires = proof.New(claim), claim.Expires
	return p.proof
}

func (p *process) consent(kind, source string) *proof.Consent {
	consent := proof.Grant(source, p.run.Route.Model)
	switch kind {
	case "":
		return nil
	case "spent":
		p.must(consent.Spend(source, p.run.Route.Model))
	case "other-model":
		consent = proof.Grant(source, "other")
	default:
		p.expect(kind == "given", "a kind of consent")
	}
	p.run.Unproven = p.run.Unproven || kind != "given"
	return consent
}

// directions are the commands that address a process.
var directions = []string{"until", "next", "finish", "answer", "fail", "outage", "cancel", "revoke", "lapse", "crash"}

func (p *process) direct(command string, args []string) {
	arg := strings.Join(args, " ")
	switch command {
	case "until":
		p.until(arg)
	case "next":
		p.step()
	case "finish":
		p.finish()
	case "answer":
		p.answerCalls(args)
	case "fail":
		if p.expect(slices.Contains(Faults, arg), "a fault") {
			p.fail(arg)
		}
	case "outage":
		p.outage, p.run.Troubled = true, true
	case "cancel":
		p.run.Stopped = true
		p.cancel()
		p.rest()
	case "revoke":
		p.revoke()
	case "lapse":
		p.lapse()
	case "crash":
		p.note("%s dies at %s", p.name, p.point())
		p.crash()
		p.reopen()
	default:
		p.expect(false, "a command, not "+command)
	}
}

func (p *process) answerCalls(args []string) {
	times, newest := 1, false
	kind := strings.Join(p.parse(args, func(f *flag.FlagSet) {
		f.IntVar(&times, "times", times, "")
		f.BoolVar(&newest, "newest", newest, "")
	}), " ")
	if !p.expect(slices.Contains(Answers, kind) || NonSummaries[kind] != "" || slices.Contains(Refusals, diag.Code(kind)), "an answer") {
		return
	}
	for ; times > 0 && p.until("call"); times-- {
		e := p.calls[0]
		if newest {
			e = p.calls[len(p.calls)-1]
		}
		p.answer(e, kind)
	}
}
