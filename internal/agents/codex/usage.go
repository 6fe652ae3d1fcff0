package codex

import (
	"context"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
)

// account gives the history what the provider has said of it. sent has the item
// of each visible message.
func (l *log) account(ctx context.Context, f agentlog.File, events []event, sent []item) {
	var standing agentlog.Standing
	for _, e := range events {
		standing.Uses(e.model)
		switch {
		case e.kind == compacted:
			standing.Rewritten(e.offset)
		case e.kind == added && e.items[0].class == produced:
			standing.Answered(e.items[0].usage, e.offset)
		case e.kind == failed:
			standing.Failed(e.failure, e.offset)
		}
	}
	asSent := l.Sent()
	standing.Describe(&asSent, usages(sent))
	standing.Describe(&l.history, usages(l.shown))
	inherited := standing.Inherit(ctx, &asSent, Agent, f)
	l.sentCounts = asSent.Counts
	switch counts, end := &l.history.Counts, len(l.shown); {
	case !inherited:
	case len(counts.Replies) == 0:
		counts.Earlier = asSent.Counts.Earlier
	default: // the replies are from before an encrypted summary, which has since taken their place
		counts.Replies = append(counts.Replies, history.Count{Start: end, End: end, Input: asSent.Tokens()})
	}
}

func usages(items []item) []agentlog.Usage {
	all := make([]agentlog.Usage, len(items))
	for i, it := range items {
		all[i] = it.usage
	}
	return all
}
