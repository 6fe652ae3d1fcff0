package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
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
		why := cmp.Or(shortfalls[r.Shortfall], "it has too little before the part that is kept")
		t.row("Nothing to do: the history takes " + count(r.TokensBefore, "token") + ", and " + why + ".")
		if len(r.SkippedLines) > 0 {
			t.row("Skipped " + describeSkipped(r.SkippedLines) + ".")
		}
		t.row("If the model still refuses it, pass the window that it really has as --target-window, or lower --keep-tokens.")
		return t.flush()
	}
	verb := "Committed"
	if r.Preview {
		verb = "Preview of"
	}
	t.row(verb + " " + r.ID)
	t.row("  tokens", fmt.Sprintf("%s -> %s (%s replaced)", number(r.TokensBefore), number(r.TokensAfter), count(r.ReplacedMessages, "message")))
	summarizer := strings.TrimSpace(r.Provider + " " + r.Model)
	if r.Provider == extractive.Name {
		summarizer = "extractive (quoted by rule, with no model)"
	}
	for _, row := range [][2]string{
		{"not halved", shortfalls[r.Shortfall]},
		{"was stuck", describeCure(r.Stuck)},
		{"skipped", describeSkipped(r.SkippedLines)},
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

// shortfalls say why less than half of the messages' tokens can be freed.
var shortfalls = map[txn.Shortfall]string{
	txn.TooShort:         "the messages are little longer than a checkpoint of them",
	txn.AlreadyCompacted: "little has been added since the last checkpoint",
	txn.OpenCall:         "a long tool call awaits its result, so it has to be kept",
}

// describeCure says why a history was refused, and what a compaction does about it.
func describeCure(stuck history.Refusal) string {
	switch stuck {
	case "", history.TooLong:
		return stuck.Explain()
	case history.OverRate:
		return stuck.Explain() + "; if it still is, pass that limit as --target-window"
	case history.TooLarge, history.RefusedImage, history.RefusedAttachment:
		return stuck.Explain() + "; no image or document is kept"
	case history.RefusedReasoning:
		return stuck.Explain() + "; no reasoning is kept"
	case history.Unpaired:
		return stuck.Explain() + "; no call or result is kept"
	case history.BadID:
		return stuck.Explain() + "; only the checkpoint is kept"
	default:
		return stuck.Explain() + "; only the checkpoint is kept, so if that goes on, the messages are not the cause"
	}
}

// describeSkipped counts the damaged lines of a log, and names the first few.
func describeSkipped(lines []int) string {
	const mostNamed = 10
	var names []string
	for _, line := range lines[:min(len(lines), mostNamed)] {
		names = append(names, strconv.Itoa(line))
	}
	if len(lines) > mostNamed {
		names = append(names, "...")
	}
	return some(len(lines), "damaged line", " ("+list(names...)+"), as the agent does")
}

// printFailure says where the history stands, ahead of the diagnostic.
func (r compactReport) printFailure(w io.Writer) {
	if r.ID != "" && r.State == fsm.ClosedFailed {
		fmt.Fprintf(w, "Transaction %s failed after %s. The history is as it was.\n", r.ID, count(r.Calls, "call"))
	}
}
