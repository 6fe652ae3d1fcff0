package dsh

import (
	"context"
	"io"
	"strings"
	"sync/atomic"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// eagerTokens bounds the content that the first pass over a log holds, since a
// later event may replace all of it. What is visible beyond that, about 40 MB,
// takes a second pass.
var eagerTokens = 10_000_000

// eagerWeight leaves a very large event to that pass too, as several are decoded at once.
const eagerWeight = 4 << 20

type log struct {
	path, cwd string
	format    int
	framing   framing
	end       jsonl.End

	next    int // the seq of the next event
	last    int // the number of the last line
	surface []node
	headed  bool // the surface starts with the system prompt, which must stay
	held    int  // the price of the surface's content
	full    atomic.Bool
	open    unfinished
	family  family

	standing  agentlog.Standing
	rewritten int // the last line that replaced a message

	closers []event // that end what a crash left open; the surface has their messages
	history history.History
	shown   []int // the place on the surface of each message
}

func (l *log) History() history.History { return l.history }

func (agent) Read(ctx context.Context, f agentlog.File) (agentlog.Log, error) {
	l, err := read(ctx, f, jsonl.MaxBytes+1)
	if err != nil {
		return nil, err
	}
	if size := l.standing.Earlier(); size > 0 {
		if earlier, err := read(ctx, f, size); err == nil { // or else the log is only measured less well
			agentlog.Inherit(&l.history, earlier.history)
		}
	}
	return l, nil
}

// read reads so many bytes of a log's lines.
func read(ctx context.Context, f agentlog.File, size int64) (*log, error) {
	l, err := replay(ctx, f, size, true)
	if err != nil {
		return nil, err
	}
	if err := l.fill(ctx, f); err != nil {
		return nil, err
	}
	if err := l.closeOpen(); err != nil {
		return nil, err
	}
	l.history.Dir, l.history.Skipped = l.cwd, l.end.Skipped()
	var usages []agentlog.Usage
	for i, n := range l.surface {
		switch {
		case len(n.Parts) == 0:
		case i == 0 && l.headed:
			l.history.Head = []history.Message{n.Message}
		default:
			n.Number = n.number
			if n.line < l.rewritten {
				n.usage = agentlog.Usage{}
			}
			usages = append(usages, n.usage)
			l.shown, l.history.Messages = append(l.shown, i), append(l.history.Messages, n.Message)
		}
		if n.signed {
			l.history.KeepFrom = len(l.history.Messages)
		}
	}
	l.standing.Describe(&l.history, usages)
	return l, nil
}

// replay applies the events in so many bytes of lines. If eager, it also reads what content it can hold.
func replay(ctx context.Context, f agentlog.File, size int64, eager bool) (l *log, err error) {
	l = &log{path: f.Path}
	if l.framing, err = readFraming(f); err != nil {
		return nil, err
	}
	decode := func(line jsonl.Line) *content {
		if eager && !l.full.Load() && line.Get("surfaceOp").Exists() && line.Weight() < eagerWeight {
			return readContent(line.Value)
		}
		return nil
	}
	err = l.framing.lines(f, func(r io.Reader) (err error) {
		l.end, err = jsonl.Scan(ctx, io.LimitReader(r, size), decode, l.apply)
		return err
	})
	if err != nil {
		return nil, err
	}
	// Only the last write can have been interrupted, and a whole frame was not.
	if torn := l.end.Skipped(); len(torn) > 0 && (torn[0] < l.last || l.last == 0 || l.framing.compressed) {
		return nil, diag.New(diag.InputMalformed, "line %d: the JSON is cut short", torn[0])
	}
	if l.last == 0 {
		return nil, diag.New(diag.InputMalformed, "line 1: the header is cut short")
	}
	return l, nil
}

func (l *log) apply(line jsonl.Line, c *content) error {
	first := l.last == 0
	l.last = line.Number
	if first {
		return l.readHeader(line)
	}
	seq, count := line.Get("seq"), 1
	if !seq.Exists() {
		seq, count = line.Get("seq0"), rowLength(line)
	}
	if n, ok := jsonl.Whole(seq); !ok || n != l.next {
		return line.Malformed("expected event %d", l.next)
	}
	kind, data := line.Get("type").Text(), line.Get("data")
	if _, ok := roles[kind]; ok {
		if err := l.place(line, node{seq: l.next, line: line.Number, usage: usage(data), content: c}); err != nil {
			return err
		}
	} else if line.Get("surfaceOp").Exists() && !line.Get("ignorable").IsTrue() {
		return diag.New(diag.VersionUnsupported, "line %d: a kind of message that DSH's format %d does not have", line.Number, l.format)
	}
	l.route(kind, data, line.Offset)
	l.open.apply(kind, l.next, data)
	l.family.apply(kind, l.next, data)
	l.next += count
	return nil
}

func (l *log) readHeader(line jsonl.Line) error {
	format, ok := jsonl.Whole(line.Get("version"))
	if !ok || !line.Get("type").Is("session") {
		return line.Malformed("expected the session's header, with a number for its version")
	}
	if format < 0 || format > latestFormat {
		return diag.New(diag.VersionUnsupported, "DSH format %d", format)
	}
	l.format, l.cwd, l.family = format, line.Get("cwd").Text(), newFamily(line.Value)
	return nil
}

// route follows the events that say what is sent with the messages, where, and how it fares.
func (l *log) route(kind string, data jsontree.Value, offset int64) {
	switch h := &l.history; kind {
	case "assistant/message":
		l.standing.Answered(usage(data), offset)
	case "request/context":
		h.Window = jsonl.Int(data.Get("contextWindow"))
	case "turn/end":
		l.standing.Failed(failure(data), offset)
	case "request/header":
		header := data.Get("header")
		l.standing.Uses(header.Get("config", "model").Text())
		h.Model, h.Tools, h.Head = header.Get("config", "model").Text(), nil, nil
		if tools := header.Get("tools"); tools.Exists() {
			h.Tools = tools.AppendCompact(nil)
		}
		if system := header.Get("system").Text(); system != "" {
			h.Head = []history.Message{{Role: history.System, Parts: []history.Part{{Kind: history.Context, Text: system}}}}
		}
	}
}

func usage(data jsontree.Value) agentlog.Usage {
	count := func(name string) int { return jsonl.Int(data.Get("usage", name)) }
	return agentlog.Usage{Input: count("inputTokens") + count("cacheReadTokens") + count("cacheWriteTokens"), Output: count("outputTokens")}
}

// failure returns the words of the error that ended a turn, if one did.
func failure(end jsontree.Value) string {
	e := end.Get("reason", "error")
	return strings.TrimSpace(string(e.Get("status").Raw()) + " " + e.Get("code").Text() + " " + e.Get("message").Text())
}

// Replaced gives each message as it was first appended, so a result that DSH
// has since shortened comes back whole.
func (l *log) Replaced(ctx context.Context, f agentlog.File, visit func(history.Message)) error {
	visible := make(map[int]bool, len(l.surface))
	for _, n := range l.surface {
		visible[n.line] = true
	}
	return l.framing.lines(f, func(r io.Reader) error {
		_, err := jsonl.Scan(ctx, r, func(line jsonl.Line) *content {
			if role, ok := roles[line.Get("type").Text()]; !ok || role == history.System || visible[line.Number] || !line.Get("surfaceOp").Is("append") {
				return nil
			}
			return readContent(line.Value)
		}, func(line jsonl.Line, c *content) error {
			if c != nil && len(c.Parts) > 0 {
				c.Number = line.Number
				visit(c.Message)
			}
			return nil
		})
		return err
	})
}
