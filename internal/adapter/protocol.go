// Package adapter is compactx's side of the adapters that it installs into agents.
//
// An adapter holds no logic. When its agent is about to compact, it starts
// compactx, writes one [Request] to its input, and reads lines of JSON from its
// output. Each is an [event]: any number of calls to make on the agent's model,
// and then one that ends the exchange. The agent applies the checkpoint, and
// compactx stays until the agent's log shows that it did.
//
// An installed adapter outlives the binary that wrote it. So a field may be added
// to these types, and none may change its meaning unless [Version] changes.
package adapter

import (
	"io"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
)

// Version is that of the protocol.
const Version = 1

// maxRequestBytes has room for the IDs of a million records.
const maxRequestBytes = 64 << 20

// A Request is what an adapter asks.
type Request struct {
	Version  int    `json:"version"`
	Agent    string `json:"agent"`
	Log      string `json:"log"`      // the path of the session's log
	Subagent string `json:"subagent"` // the one that asks, if its log lies under its session's

	// These are for a compaction.
	Records   []string `json:"records"`    // see [agentlog.Handover]
	OwnTail   bool     `json:"own_tail"`   // the agent has chosen what to keep
	Automatic bool     `json:"automatic"`  // the agent found the history too large
	Window    int      `json:"window"`     // as the agent believes it to be
	Focus     string   `json:"focus"`      // what was typed after /compact
	Recall    string   `json:"recall"`     // the name under which the model has the tool
	Model     *Model   `json:"summarizer"` // nil for a checkpoint by rule

	// Arguments are those of a call of the recall tool.
	Arguments jsontext.Value `json:"arguments"`
}

// A Model is one that the agent can call. Its limits are 0 if the agent does not say.
type Model struct {
	Name      string `json:"name"`
	Window    int    `json:"window"`
	MaxOutput int    `json:"max_output"`
	Reasons   bool   `json:"reasons"`
}

// ReadRequest reads a request to its end.
func ReadRequest(r io.Reader) (req Request, err error) {
	if err := decode(r, &req); err != nil {
		return req, err
	}
	if req.Version < 1 || req.Version > Version {
		return req, diag.New(diag.VersionUnsupported, "the adapter speaks version %d, and this compactx %d", req.Version, Version).
			WithHint("Run `compactx install` again.")
	}
	return req, nil
}

// decode takes a lone surrogate, which JavaScript's strings can hold.
func decode[T any](r io.Reader, into *T) error {
	if err := json.UnmarshalRead(io.LimitReader(r, maxRequestBytes), into, jsontext.AllowInvalidUTF8(true)); err != nil {
		return diag.Wrap(err, diag.InputMalformed, "the agent's message is not the JSON that was expected")
	}
	return nil
}

// An event is one line of output. It has one of these.
type event struct {
	Call       *call     `json:"call,omitzero"`
	Checkpoint *handover `json:"checkpoint,omitzero"`
	Skip       string    `json:"skip,omitzero"`    // why there is nothing to compact
	Failure    string    `json:"failure,omitzero"` // why the agent should compact by itself
	Text       string    `json:"text,omitzero"`    // a tool's result
}

// A call asks the adapter to prompt the model once, and to write an [answer] to a
// file. Claude Code cannot write to a process once it has started.
type call struct {
	System    string `json:"system"`
	Prompt    string `json:"prompt"`
	MaxTokens int    `json:"max_tokens"`
	Answer    string `json:"answer"` // the file's path
}

// An answer is what the agent's model interface returned, in its own words.
type answer struct {
	Text  string `json:"text"`
	Stop  string `json:"stop"` // empty if the interface gives no reason
	Usage *struct {
		Input      int `json:"input"` // apart from the next two
		CacheRead  int `json:"cache_read"`
		CacheWrite int `json:"cache_write"`
		Output     int `json:"output"`
	} `json:"usage"`

	Error  string `json:"error"`
	Status int    `json:"status"` // of HTTP, if it says
}

// A handover is a checkpoint for the agent to apply.
type handover struct {
	ID     uuid.UUID       `json:"id"`
	Text   string          `json:"text"`
	Tail   []agentlog.Kept `json:"tail"`
	Before int             `json:"tokens_before"`
	After  int             `json:"tokens_after"`
	Notice string          `json:"notice"` // for the user
}

// An Output is the way to an adapter. It is safe for concurrent use.
type Output struct {
	mu    sync.Mutex
	w     io.Writer
	ended bool
}

// NewOutput returns an output that writes to w.
func NewOutput(w io.Writer) *Output { return &Output{w: w} }

// send writes an event, unless the exchange has ended.
func (o *Output) send(e event) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ended {
		return nil
	}
	o.ended = e.Call == nil
	line, err := json.Marshal(e, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = o.w.Write(append(line, '\n'))
	}
	return err
}

// Fail ends the exchange with the reason for a failure.
func (o *Output) Fail(reason string) {
	_ = o.send(event{Failure: diag.Printable(reason)}) // the adapter says so if it hears nothing
}

// Answer ends the exchange with a tool's result.
func (o *Output) Answer(text string) error { return o.send(event{Text: text}) }
