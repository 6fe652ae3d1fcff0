package manager

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/store/sqlstore"
)

// host is the manager as package subagent sees it.
type host struct{ *Manager }

func (h host) Live(id string) subagent.Agent {
	if a := h.loaded(id); a != nil && a.open() {
		return a
	}
	return nil
}

func (h host) Children(ctx context.Context, parent string) ([]subagent.Child, error) {
	session, err := h.db.OpenSession(ctx, parent)
	if err != nil {
		return nil, err
	}
	ids, err := session.Children(ctx)
	if err != nil {
		return nil, err
	}
	children := make([]subagent.Child, len(ids))
	for i, id := range ids {
		child, record, err := h.read(ctx, id)
		if err != nil {
			return nil, err
		}
		inUse, err := child.InUse(ctx)
		if err != nil {
			return nil, err
		}
		descriptor, _ := record.Own()
		children[i] = subagent.Child{ID: id, Mode: descriptor.Mode, Label: descriptor.Label, State: subagent.Persisted}
		if inUse {
			children[i].State = subagent.Live
		}
	}
	return children, nil
}

func (h host) Observe(ctx context.Context, id string) (subagent.Record, error) {
	session, record, err := h.read(ctx, id)
	if err != nil {
		return record, err
	}
	inbox, err := session.Inbox(ctx)
	if err != nil {
		return record, nil //nolint:nilerr // a record with no inbox says that it cannot be verified
	}
	record.Inbox = &subagent.Inbox{}
	for _, input := range inbox {
		if input.NextStep {
			record.Inbox.NextStep++
		} else {
			record.Inbox.NextTurn++
		}
	}
	return record, nil
}

// Maintain loads the child as a message would, so that one sent meanwhile finds
// it there. The child is put away as always, once it has nothing left to do.
func (h host) Maintain(ctx context.Context, child subagent.Restoration, job subagent.Job) error {
	a, err := h.hold(ctx, child.ID)
	if err != nil {
		return err
	}
	return a.maintain(ctx, func(ctx context.Context, target subagent.Target) {
		target.Route, target.Preset = child.Descriptor.Route, child.Preset
		job(ctx, target)
	})
}

// read opens a session, and returns its record but for the inbox.
func (m *Manager) read(ctx context.Context, id string) (*sqlstore.Session, subagent.Record, error) {
	session, err := m.db.OpenSession(ctx, id)
	if err != nil {
		return nil, subagent.Record{}, err
	}
	lineage, err := session.Lineage(ctx)
	record := subagent.Record{Parent: lineage.Parent, Inherited: lineage.Inherited}
	for _, note := range lineage.Notes {
		var event subagent.Event
		if json.Unmarshal(note.Data, &event) != nil {
			event = subagent.Event{Descriptor: &subagent.Descriptor{}}
		}
		event.Seq = note.Seq
		record.Events = append(record.Events, event)
	}
	return session, record, err
}
