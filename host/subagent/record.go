package subagent

import "github.com/compactx/compactx/history"

// A Record is what a host has stored of a session, as far as it bears on
// whether the session may be restored.
type Record struct {
	// Parent is the session that the header names. It is empty for a session
	// that is no subagent.
	Parent string
	// Events are the log's descriptors and choices of preset, in order.
	Events []Event
	// Inherited is the Seq at which a fork's own events start. Those before it
	// are a copy of its parent's.
	Inherited int64
	// Inbox is nil if the host cannot tell what is in it.
	Inbox *Inbox
}

// An Event is a descriptor or a choice of preset.
type Event struct {
	Seq int64 `json:"-"`
	// Descriptor points to the zero value for one that is malformed.
	Descriptor *Descriptor `json:"descriptor,omitzero"`
	Preset     string      `json:"preset,omitzero"`
}

// An Inbox counts the messages that a session has accepted and not yet read.
type Inbox struct{ NextTurn, NextStep int }

// A Mode says whether a child can be spoken to again.
type Mode string

// The modes.
const (
	Continuable Mode = "continuable"
	OneShot     Mode = "one-shot"
)

// DescriptorVersion is the version that is supported unless [Config] says otherwise.
const DescriptorVersion = 3

// A Descriptor is what a child was started as.
type Descriptor struct {
	Version int        `json:"version"`
	Mode    Mode       `json:"mode"`
	Label   string     `json:"label,omitzero"`
	Route   Route      `json:"route,omitzero"`
	Persona string     `json:"persona,omitzero"`
	Tools   ToolFilter `json:"tools,omitzero"`
}

// A Route is the model that a child runs on. A field that is empty takes the
// default of that route, and never the parent's value.
type Route = history.Route

// A ToolFilter narrows the tools that a child is offered.
type ToolFilter struct {
	Allow []string `json:"allow,omitzero"` // nil allows all
	Deny  []string `json:"deny,omitzero"`
}

// Own returns the session's own descriptor, and the preset that it chose before
// that. The first descriptor stands, so that nothing written later can change
// what a child is. It is the zero value if there is none.
func (r Record) Own() (descriptor Descriptor, preset string) {
	for _, event := range r.Events {
		switch {
		case event.Seq < r.Inherited:
		case event.Descriptor != nil:
			return *event.Descriptor, preset
		default:
			preset = event.Preset
		}
	}
	return Descriptor{}, ""
}
