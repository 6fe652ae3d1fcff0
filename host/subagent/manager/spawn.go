package manager

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/store/sqlstore"
)

// A Child says what subagent to start.
type Child struct {
	ID string // a new UUID if it is empty
	// Descriptor is continuable, and of the current version, unless it says otherwise.
	Descriptor subagent.Descriptor
	Preset     string
	// Format is that of the child's messages. Nil means its parent's.
	Format history.Format
	// Fork starts the child with a copy of its parent's history.
	Fork bool
	// Prompt is the child's first input.
	Prompt history.Message
}

// Spawn stores a direct child of a, starts it on its prompt, and returns its
// ID. If the ID comes with an error, the child is stored and has not started.
func (a *Agent) Spawn(ctx context.Context, child Child) (string, error) {
	if !a.open() {
		return "", diag.New(diag.NotAuthorized, "the parent is not a running agent")
	}
	if len(child.Prompt.Parts) == 0 {
		return "", diag.New(diag.InvalidOption, "a subagent needs a prompt")
	}
	d := child.Descriptor
	d.Version, d.Mode = cmp.Or(d.Version, subagent.DescriptorVersion), cmp.Or(d.Mode, subagent.Continuable)
	options := sqlstore.ChildOptions{
		SessionOptions: sqlstore.SessionOptions{Format: child.Format, Route: d.Route},
		Fork:           child.Fork,
		Inbox:          []sqlstore.Input{{Message: child.Prompt}},
	}
	for _, event := range []subagent.Event{{Preset: child.Preset}, {Descriptor: &d}} {
		note, err := json.Marshal(event, jsontext.AllowInvalidUTF8(true))
		if err != nil {
			return "", diag.Wrap(err, diag.Internal, "a descriptor cannot be encoded")
		}
		options.Notes = append(options.Notes, note)
	}
	id := cmp.Or(child.ID, uuid.NewString())
	if _, err := a.session.Spawn(ctx, id, options); err != nil {
		return "", err
	}
	return id, a.manager.wake(ctx, id)
}
