// Package agentlog is what the readers of coding agents' session logs share.
//
// An agent's package implements [Agent] and [Log]. It only reads: it says what
// to append and who might have the session open, and package store/file does
// the locking, the writing and the undoing for every agent alike.
package agentlog

import (
	"context"
	"io"
	"time"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/shell"
)

// An Agent reads the session logs of one program.
type Agent interface {
	// Name is the program's name, in lower case.
	Name() string
	// Recognise reports whether a file that opens so is one of its logs.
	Recognise(Opening) bool
	// Read derives the history that the program would send. It may hold a few
	// words for each record, but the content only of the visible ones.
	Read(ctx context.Context, f File) (Log, error)

	// Find returns the paths of the sessions that a user can resume.
	Find(Home) []string
	// Peek describes a session from the two ends of its log.
	Peek(ctx context.Context, f File) (Info, error)
	Topical
	Fallible
}

// A Log is a session as it was when it was read. It does not keep its [File].
type Log interface {
	History() history.History
	// Resume returns the command that carries the session on from the log at
	// path, which may be a copy.
	Resume(path string) Command
	// Guard says how to tell, now, whether the program has the session open.
	Guard() (Guard, error)

	// Record returns the edit after which Read gives History().Replace(r).
	// The caller has checked that the history admits r and that r covers a
	// message, and writes all of the edit or none of it.
	Record(ctx context.Context, f File, r history.Replacement, now time.Time) (Edit, error)
	// Replaced calls visit with each message that compactions, the program's
	// own included, have taken out of the history, oldest first. It leaves out
	// their summaries.
	Replaced(ctx context.Context, f File, visit func(history.Message)) error
}

// An Unsealed log has in its History, in place of an encrypted summary that its
// program sends, the messages that the summary stands for.
type Unsealed interface {
	// Sent is the history with that summary.
	Sent() history.History
}

// Sent returns the history as the log's program sends it.
func Sent(l Log) history.History {
	if u, ok := l.(Unsealed); ok {
		return u.Sent()
	}
	return l.History()
}

// A File is the content of a log at one moment.
type File struct {
	Path string // absolute, with links resolved; empty for a stream
	Data io.ReaderAt
	Size int64
}

// Reader returns a new reader of the whole content.
func (f File) Reader() *io.SectionReader { return io.NewSectionReader(f.Data, 0, f.Size) }

// An Edit keeps the first bytes of a file and adds others after them. A log
// keeps all of its bytes, but for a torn end that its program would cut too.
type Edit struct {
	Keep int64
	Add  []byte
}

// A Command is a program to run.
type Command = shell.Command

// A Guard lists the signs that a session is open.
type Guard struct {
	// Lock is a file on which the program holds an exclusive flock while it
	// has the session open. It is created if need be, in a folder that must
	// exist, and never removed.
	Lock string
	// Holders have said that they have the session open.
	Holders []Holder
	// Runs, for a program that gives no sign, reports whether a command line
	// is that program's. The user can overrule it.
	Runs func(args []string) bool
	// Needed, if set, returns how many of the file's bytes other sessions have
	// in their histories. No edit may keep fewer.
	Needed func() int64
}

// A Holder is a process that had a session open at some time. A process with
// its ID that started after that time is another one.
type Holder struct {
	PID int
	At  time.Time
}

// A Home is where a user's programs keep their files.
type Home struct {
	Dir    string
	Getenv func(name string) string
}

// Info describes a session in a list.
type Info struct {
	ID      string
	Project string // the folder that it works in
	Model   string
	Window  int // in tokens, if the log says
	// Tokens is the size of the history as the provider last reported it. It
	// is zero if the history has changed or been refused since. The log is then
	// read whole, and its history says how large it is and whether it is stuck.
	Tokens int
	// Subagent marks a session that another one started. Lists leave it out.
	Subagent bool
}
