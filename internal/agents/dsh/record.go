package dsh

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
)

// The types below hold only DSH's own events and fields: its upgrades from one
// format to the next refuse a log with any other.

type event struct {
	Type      string `json:"type"`
	Seq       int    `json:"seq"`
	Time      int64  `json:"time"`
	Data      any    `json:"data"`               // a bracket, summary, message or progress
	SurfaceOp any    `json:"surfaceOp,omitzero"` // "append" or a span
	Sources   []int  `json:"sourceEventSeqs,omitempty"`
}

type bracket struct {
	ID      string `json:"compactionId"`
	Command string `json:"sourceCommandId,omitzero"`
	Turn    *int   `json:"turn"` // null between turns
	Error   string `json:"error,omitzero"`
}

type summary struct {
	ID       string  `json:"compactionId"`
	Summary  []block `json:"summary"`
	Range    span    `json:"shadowedRange"`
	Seqs     []int   `json:"shadowedSeqs"`
	Tokens   int     `json:"shadowedTokenCount"`
	Provider string  `json:"provider"`
	Model    string  `json:"model"`
}

type span struct {
	Op       string `json:"op,omitzero"`
	Start    *int   `json:"start,omitzero"`
	End      *int   `json:"end,omitzero"`
	StartSeq *int   `json:"startSeq,omitzero"`
	EndSeq   *int   `json:"endSeq,omitzero"`
}

type message struct {
	ID     string `json:"id"`
	Role   string `json:"role"`
	Source source `json:"source"`
	block
}

type block struct {
	Type    string  `json:"type,omitzero"`
	Text    string  `json:"text,omitzero"`
	CallID  string  `json:"toolCallId,omitzero"`
	Content []block `json:"content,omitzero"`
	Failed  bool    `json:"isError,omitzero"`
}

type source struct {
	Kind       string `json:"kind"`
	Plugin     string `json:"plugin,omitzero"`
	Compaction string `json:"compactionId,omitzero"`
	CallID     string `json:"callId,omitzero"`
}

type progress struct {
	Turn    int       `json:"turn"`
	Step    int       `json:"step,omitzero"`
	Reason  source    `json:"reason,omitzero"`
	Message *message  `json:"message,omitzero"`
	Error   toolError `json:"error,omitzero"`
}

type toolError struct {
	Name string `json:"name"`
	Code string `json:"code"`
}

func textBlocks(text string) []block { return []block{{Type: "text", Text: text}} }

// Record ends whatever a crash left open, then writes a bracket between turns.
func (l *log) Record(_ context.Context, _ agentlog.File, r history.Replacement, now time.Time) (agentlog.Edit, error) {
	from, to := 0, l.shown[r.Count-1]+1
	if l.headed {
		from = 1
	}
	// DSH lets nothing rewrite a reply, and Claude would reject every request with this one.
	if slices.ContainsFunc(l.surface[to:], func(n node) bool { return n.signed }) {
		return agentlog.Edit{}, diag.New(diag.SourceChanged, "a reply with signed thinking came after it, which DSH's log cannot drop")
	}
	id := r.ID.String()
	s := summary{ID: id, Summary: textBlocks(r.Checkpoint), Provider: "compactx", Model: cmp.Or(r.Model, "compactx")}
	for _, n := range l.surface[from:to] {
		s.Seqs, s.Tokens = append(s.Seqs, n.seq), s.Tokens+n.price
	}
	s.Range = span{Start: &s.Seqs[0], End: &s.Seqs[len(s.Seqs)-1]}

	op := span{Op: "replace", Start: s.Range.Start, End: s.Range.End}
	if l.format >= formatSeqNames {
		op = span{Op: "replace", StartSeq: s.Range.Start, EndSeq: s.Range.End}
	}
	checkpoint := message{uuid.NewString(), "user", source{Kind: "plugin", Plugin: "compact", Compaction: id}, block{Content: s.Summary}}
	if l.format >= formatToolRole {
		checkpoint.Source = source{Kind: "compact-checkpoint", Compaction: id}
	}
	start := l.next + len(l.closers)
	events := slices.Concat(l.closers, []event{
		{Type: "compaction/start", Data: bracket{ID: id}},
		{Type: "compaction/summary", Data: s},
		{Type: "user/message", Data: checkpoint, SurfaceOp: op, Sources: append([]int{start, start + 1}, s.Seqs...)},
		{Type: "compaction/end", Data: bracket{ID: id}},
	})
	for i := range events {
		events[i].Seq, events[i].Time = l.next+i, now.UnixMilli()
	}
	lines, err := jsonl.Encode(events...)
	return l.framing.edit(l.end, lines), err
}
