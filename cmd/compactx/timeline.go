package main

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
)

// timeline prints one transaction, a line for each of its markers.
func (a *app) timeline(ctx context.Context, journal marker.Reader, id uuid.UUID) error {
	line, err := marker.Show(ctx, journal, id)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(line)
	}
	t := newTable(a.stdout)
	t.row("transaction", line.ID.String())
	t.row("source", line.Source)
	t.row("opened", line.Opened.Local().Format(time.RFC3339))
	t.row("state", list(describeEnd(line.Transaction), count(line.Calls, "call"), describeKnownSpend(line.Spend())))
	t.row("tokens", describeTokens(line.Transaction))
	if line.Code != "" {
		t.row("stopped by", list(line.Code.Error(), line.Detail))
		t.row("hint", line.Code.Entry().Hint)
	}
	t.row()
	for _, m := range line.Markers {
		t.row(fmt.Sprintf("+%.3fs", m.Time.Sub(line.Opened).Seconds()), string(m.Event), string(m.State), describeMarker(m))
	}
	return t.flush()
}

func describeMarker(m marker.Marker) string {
	switch p, c, d, o := m.Plan, m.Call, m.Decision, m.Outcome; {
	case p != nil && p.Refused:
		return "refused before there was a plan"
	case p != nil && p.Undoes == uuid.Nil:
		return list(p.Strategy+" on "+p.Provider+" "+p.Model, count(p.SpanTokens, "token")+" in "+count(p.SpanMessages, "message"),
			fmt.Sprintf("%d of %d calls planned", p.Calls, p.Budget))
	case c != nil && m.Event == fsm.Dispatch:
		return list(fmt.Sprintf("call %d: %s of %s", c.Number, c.Purpose, c.Range), rendering(c.Replay), count(c.Input.Tokens, "token"), "cap "+number(c.Cap))
	case c != nil:
		return fmt.Sprintf("call %d: ", c.Number) +
			list(string(c.Code), string(c.Finish), describeSpend(c.Usage, c.Cost), (time.Duration(c.Millis)*time.Millisecond).String())
	case d != nil && d.Undoes == uuid.Nil:
		unread := describeUnread(d.Unread)
		if unread != "" {
			unread = "unread: " + unread
		}
		return list("replace "+count(d.Replacement.Count, "message"), some(d.Reused, "summary", " reused"), unread)
	case o != nil && o.Recovered:
		return list(string(o.Code), "by a later owner")
	case o != nil:
		return string(o.Code)
	}
	return ""
}
