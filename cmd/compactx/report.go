package main

import (
	"fmt"
	"io"

	"github.com/google/uuid"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/txn"
)

// nothingToDo stands for the state of a transaction that had no need to open.
const nothingToDo fsm.State = "nothing-to-do"

// A compactReport is what compact prints.
type compactReport struct {
	ID         string `json:"id"` // empty if no transaction opened
	txn.Result `json:",inline"`
	Provider   string `json:"provider,omitzero"`
	Model      string `json:"model,omitzero"`
	Checkpoint string `json:"checkpoint,omitzero"`
	Resume     string `json:"resume,omitzero"`

	failureReport `json:",inline"`
}

// conclude fills in what follows from the result and from err, which may be nil.
func (r *compactReport) conclude(err error) {
	r.failureReport = describeFailure(err)
	if r.Result.ID != uuid.Nil {
		r.ID = r.Result.ID.String()
	}
	switch {
	case r.State != "":
	case err != nil:
		r.State = fsm.ClosedFailed
	default:
		r.State = nothingToDo
	}
}

func (r compactReport) print(w io.Writer) error {
	t := newTable(w)
	if r.State == nothingToDo {
		t.row("Nothing to do: the history takes " + count(r.TokensBefore, "token") + ", and has too little before the part that is kept.")
		t.row("If the model still refuses it, pass the window that it really has as --target-window, or lower --keep-tokens.")
		return t.flush()
	}
	verb := "Committed"
	if r.Preview {
		verb = "Preview of"
	}
	t.row(verb + " " + r.ID)
	t.row("  tokens", fmt.Sprintf("%s -> %s (%s replaced)", number(r.TokensBefore), number(r.TokensAfter), count(r.ReplacedMessages, "message")))
	summarizer := r.Provider + " " + r.Model
	if r.Provider == extractive.Name {
		summarizer = "extractive (quoted by rule, with no model)"
	}
	for _, row := range [][2]string{
		{"summary", list(summarizer, count(r.Calls, "call"), some(r.Reused, "summary", " reused"))},
		{"usage", describeSpend(r.Usage, r.Cost)},
		{"pinned", list(some(r.Pinned.Typed, "typed message", ""), some(r.Pinned.Files, "file name", ""))},
		{"gave way", list(some(r.Pinned.Shortened, "long message", " shortened"), some(r.Pinned.TypedDropped, "typed message", " left out"),
			some(r.Pinned.FilesDropped, "file name", " left out"))},
		{"left out", describeLeftOut(r.LeftOut, r.ReplacedTokens)},
		{"unread", describeAllUnread(r.Unread, r.LeftOut)},
		{"removed", some(r.ThinkingRemoved, "block", " of signed thinking from the kept messages, which the provider would now reject")},
		{"resume", r.Resume},
	} {
		if row[1] != "" {
			t.row("  "+row[0], row[1])
		}
	}
	if r.Preview {
		t.row("Nothing was changed. To keep it, run again with -o OUT or --in-place.")
	}
	return t.flush()
}

// printFailure says where the history stands, ahead of the diagnostic.
func (r compactReport) printFailure(w io.Writer) {
	if r.ID != "" && r.State == fsm.ClosedFailed {
		fmt.Fprintf(w, "Transaction %s failed after %s. The history is as it was.\n", r.ID, count(r.Calls, "call"))
	}
}
