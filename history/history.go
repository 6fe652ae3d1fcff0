// Package history describes a conversation in terms that every format shares.
//
// A [History] is a head that compaction never touches, followed by messages.
// Each [Message] has parts, which say what a model would read, and may keep
// the bytes that it was decoded from, so that it can be written back or
// replayed unchanged. The subpackages read and write particular formats.
//
// Histories are values: nothing here changes a message that it is given.
package history

// A History is what a model is sent.
type History struct {
	// Format is the wire format of every Raw in Head and Messages, and of
	// Tools. It is nil for a history that has only parts.
	Format Format

	Head     []Message // the system prompt
	Tools    []byte    // the tool declarations, as JSON
	Messages []Message
	// Settings is a JSON object with those fields of the conversation's requests that
	// a provider's cache depends on, such as the effort of reasoning. It may be nil.
	Settings []byte

	Model  string // the model that the conversation runs on, if it says
	Window int    // that model's window in tokens, if it says
	Dir    string // the folder that the agent works in, if it says

	Counts Counts  // of its provider, if its source recorded any
	Stuck  Refusal // why its provider refuses it now, if its source says so
	// Skipped numbers the damaged lines that its source passed over.
	Skipped []int

	// KeepFrom is the first message that its source could keep after a
	// checkpoint. It is 0 unless the source cannot remove what is Bound.
	KeepFrom int
}

// A Route is the model that a conversation's requests go to.
type Route struct {
	Provider string `json:"provider,omitzero"`
	Model    string `json:"model,omitzero"`
	Effort   string `json:"effort,omitzero"` // of reasoning
	Window   int    `json:"window,omitzero"` // in tokens; 0 if it is not known
}

// A Format is a provider's way of writing messages.
type Format interface {
	// Name is the format's name: "openai", "responses", "anthropic" or "aisdk".
	Name() string
	// Itemized reports whether one reply of a model is a run of messages, one
	// for each thought, text and call.
	Itemized() bool
	// Decode reads one message, and keeps raw as its Raw.
	Decode(raw []byte) (Message, error)
	// EncodeText writes a message that holds only text.
	EncodeText(role Role, text string) []byte
	// Unbind returns a message that Decode has accepted without its parts
	// that are Bound.
	Unbind(raw []byte) []byte
}

// A Role says who speaks.
type Role string

// The roles. Formats that put tool results under the user's role keep doing so.
const (
	System    Role = "system"
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// A Message is one item of a conversation.
type Message struct {
	Role  Role   `json:"role"`
	Parts []Part `json:"parts"`
	Raw   []byte `json:"raw,omitempty"` // the message in its history's Format, if it has one

	// Number is the message's place in the whole conversation, by which a
	// checkpoint cites it and recall finds it. A source whose messages keep their
	// places, such as a log, sets it on all but the summaries that stand for
	// messages which it still has. Numbers rise, and may skip. Any other source
	// leaves it at 0, and its messages are counted from 1.
	Number int `json:"number,omitzero"`
}

// A Kind says what a part is.
type Kind string

// The kinds of part.
const (
	// Text is what the speaker wrote. Under the user's role it is what the
	// person typed, and nothing else.
	Text Kind = "text"
	// Delegated is a task that another agent gave this one. It is to a subagent
	// what the person's words are to any other.
	Delegated Kind = "delegated"
	// Context is text that a harness put in.
	Context Kind = "context"
	// Summary is another program's summary of earlier messages.
	Summary Kind = "summary"
	// Checkpoint is a checkpoint that compactx wrote. What it pins is carried
	// into the next one, so a format gives this kind to nothing that a tool
	// or a model could have written.
	Checkpoint Kind = "checkpoint"
	// Reasoning is a model's readable thinking.
	Reasoning Kind = "reasoning"
	// SealedReasoning is thinking that only its provider can read. Text is the
	// readable summary that comes with it, if any.
	SealedReasoning Kind = "sealed-reasoning"
	// SealedSummary stands for earlier messages, and only its provider can read it.
	SealedSummary Kind = "sealed-summary"
	// Call is a tool call. Text holds its arguments.
	Call Kind = "call"
	// Result is the text of a tool's result. Images in a result follow it as
	// parts of their own.
	Result Kind = "result"
	// Image is a picture.
	Image Kind = "image"
	// Attachment is any other content that is not text, such as audio or a PDF.
	Attachment Kind = "attachment"
)

// A Part is one piece of a message.
type Part struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text,omitempty"` // all that is readable in the part

	CallID string `json:"call_id,omitempty"` // pairs a Result with its Call
	Name   string `json:"name,omitempty"`    // the tool of a Call
	Failed bool   `json:"failed,omitempty"`  // the Result is an error

	// URL is where an Image is: usually a data URL. It is empty for an image
	// that the history only refers to.
	URL string `json:"url,omitempty"`
	// OpaqueBytes is the encoded size of a sealed part or an attachment.
	OpaqueBytes int `json:"opaque_bytes,omitempty"`

	// Bound marks reasoning that its provider ties to every message before it,
	// and so rejects once those have been replaced.
	Bound bool `json:"bound,omitempty"`
	// Unfinished marks sealed reasoning that was cut short, or whose shape is
	// not recognised.
	Unfinished bool `json:"unfinished,omitempty"`
	// Doubtful marks the user's Text in a history that came as one text, at a place
	// where a tool's result could have forged its label.
	Doubtful bool `json:"doubtful,omitempty"`
	// Pending marks a call or a result after which the conversation may go on while
	// the tool runs. A later part with the same CallID has more. The call of a tool
	// that the provider's server runs is Context, as is its result.
	Pending bool `json:"pending,omitempty"`
	// Supersedes marks a readable summary by the provider's server, which then
	// ignores all that comes before it. A SealedSummary always does that.
	Supersedes bool `json:"supersedes,omitempty"`
}

// Say returns a message that holds only text.
func Say(role Role, text string) Message {
	if role == User {
		return Message{Role: role, Parts: UserParts(text)}
	}
	return Message{Role: role, Parts: []Part{{Kind: Text, Text: text}}}
}

// Has reports whether m holds a part of the given kind.
func (m Message) Has(kind Kind) bool {
	for i := range m.Parts {
		if m.Parts[i].Kind == kind {
			return true
		}
	}
	return false
}
