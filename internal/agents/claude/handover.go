package claude

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
)

var _ agentlog.Handover = (*log)(nil)

// SubagentLog returns the path of a subagent's log, given that of its session, or
// "" if there is none. A workflow's subagents are a folder or two further down.
func SubagentLog(session, agentID string) (found string) {
	_ = filepath.WalkDir(filepath.Join(strings.TrimSuffix(session, ".jsonl"), "subagents"), func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) != "agent-"+agentID+".jsonl" {
			return nil
		}
		found = path
		return fs.SkipAll
	})
	return found
}

// Offered wants the last record to have been written, and the last that is sent to
// be on the branch that was read.
func (l *log) Offered(records []string) (history.History, bool) {
	for _, id := range slices.Backward(records) {
		switch r := l.tree.byID[id]; {
		case r == nil:
			return l.history, false
		case r.kind == prompt || r.kind == reply:
			return l.withoutRefused(), slices.Contains(slices.Concat(l.shown...), r)
		}
	}
	return l.history, false
}

// withoutRefused returns a history whose tail cannot hold an image or a PDF that met
// with an error. A plugin cannot keep the error, which alone stops that being sent again.
func (l *log) withoutRefused() history.History {
	h, refused := l.history, map[*record]bool{}
	all := l.withFailures(slices.Concat(l.shown...))
	for i := 1; i < len(all); i++ {
		refused[all[i-1]] = all[i].failure != ""
	}
	for i, m := range h.Messages {
		if (m.Has(history.Image) || m.Has(history.Attachment)) && slices.ContainsFunc(l.shown[i], func(r *record) bool { return refused[r] }) {
			h.KeepFrom = i + 1
		}
	}
	return h
}

// Tail names each record to keep. Claude Code does not offer what it put in itself.
// Most of that it puts in again, but not a skill's text, nor a prompt that was queued.
func (l *log) Tail(ctx context.Context, f agentlog.File, count int, records []string) ([]agentlog.Kept, error) {
	offered := map[string]bool{}
	for _, id := range records {
		offered[id] = true
	}
	tail := slices.Concat(l.shown[count:]...)
	byLine := map[int]agentlog.Kept{}
	err := jsonl.Pick(ctx, f.Reader(), lines(tail), l.tree.decode, func(line jsonl.Line, m history.Message) error {
		id, attachment := line.Get("uuid").Text(), line.Get("attachment", "type")
		switch free, bound := m.Unbind(nil); {
		case len(free.Parts) == 0:
		case offered[id]:
			byLine[line.Number] = agentlog.Kept{ID: id, Unbind: bound}
		case m.Role == history.User && (!attachment.Exists() || attachment.Is("queued_command")):
			byLine[line.Number] = agentlog.Kept{Text: allText(m)}
		}
		return nil
	})
	var kept []agentlog.Kept
	for _, r := range tail {
		if k := byLine[r.line]; k != (agentlog.Kept{}) {
			kept = append(kept, k)
		}
	}
	return kept, err
}

func allText(m history.Message) string {
	texts := make([]string, len(m.Parts))
	for i, part := range m.Parts {
		texts[i] = part.Text
	}
	return strings.TrimSpace(strings.Join(texts, "\n"))
}
