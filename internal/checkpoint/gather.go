package checkpoint

import (
	"cmp"
	"slices"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/toolcall"
)

// maxPathBytes is longer than any path that a file system takes.
const maxPathBytes = 4096

// Gather returns all that a checkpoint of span could pin. Its messages must be
// numbered. dir is the folder that the history says it works in, or "".
func Gather(span []history.Message, dir string) Pins {
	exchanges := toolcall.Exchanges(span)
	g := gathering{Pins: Pins{Dir: toolcall.DirOf(dir, exchanges)}}
	for _, m := range span {
		if m.Number > 0 {
			g.First, g.Last = cmp.Or(g.First, m.Number), max(g.Last, m.Number)
		}
		for _, part := range m.Parts {
			switch part.Kind {
			case history.Checkpoint:
				g.carry(Parse(part.Text).Pins)
			case history.Call:
				g.exchange(exchanges[0], m.Number)
				exchanges = exchanges[1:]
			case history.Context:
				g.context(part.Text, m.Number)
			default:
				g.hear(Said(m, part))
			}
		}
	}
	g.Files = ledger(g.touched, g.Dir)
	return g.Pins
}

// A gathering is pins in the making, as the messages go by.
type gathering struct {
	Pins
	touched []toolcall.File
	// awaited is a skill that has been asked for, and whose text the harness will
	// put in the next message.
	awaited string
}

// carry takes over an earlier checkpoint's pins.
func (g *gathering) carry(earlier Pins) {
	g.First, g.Last = cmp.Or(g.First, earlier.First), max(g.Last, earlier.Last)
	g.Words, g.Skills = append(g.Words, earlier.Words...), append(g.Skills, earlier.Skills...)
	g.Plan, g.Tasks, g.Running, g.Dir = earlier.Plan, earlier.Tasks, earlier.Running, cmp.Or(g.Dir, earlier.Dir)
	for use, paths := range earlier.Files {
		for _, path := range paths {
			g.touched = append(g.touched, toolcall.File{Path: path, Use: toolcall.Use(use)})
		}
	}
	g.WordsGone += earlier.WordsGone
	g.FilesGone += earlier.FilesGone
}

func (g *gathering) hear(words Words) {
	if words.Text != "" {
		g.Words, g.awaited = append(g.Words, words), commandIn(words.Text)
	}
}

// exchange takes in a call, which is in the message with the given number.
func (g *gathering) exchange(e toolcall.Exchange, number int) {
	outcome := toolcall.OutcomeOf(e.Result)
	g.hear(Replied(e))
	g.followJobs(e, outcome, number)
	if e.Answered() && !outcome.Failed {
		g.followState(e, outcome, number)
	}
	for _, file := range e.Action.Files {
		// A script may write and then fail. Otherwise a call that did not
		// succeed has only named the file.
		wroteAnyway := e.Action.Command != "" && file.Use == toolcall.Changed && !Refused(e)
		if !e.Answered() || outcome.Failed && !wroteAnyway {
			file.Use = toolcall.Read
		}
		g.touched = append(g.touched, toolcall.File{Path: file.Path, Use: file.Use})
	}
}

// ledger lists each file once: under the last thing that altered it, or else as read.
func ledger(touched []toolcall.File, dir toolcall.Dir) (lists [len(fileTags)][]string) {
	listed := map[string]bool{"": true}
	for _, reads := range []bool{false, true} {
		for _, file := range slices.Backward(touched) {
			if (file.Use == toolcall.Read) != reads || len(file.Path) > maxPathBytes {
				continue
			}
			if path := dir.Path(file.Path); !listed[path] {
				listed[path], lists[file.Use] = true, append(lists[file.Use], path)
			}
		}
	}
	for _, paths := range lists {
		slices.Reverse(paths)
	}
	return lists
}
