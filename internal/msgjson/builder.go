package msgjson

import (
	"slices"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
)

// A Builder collects the parts of one message.
type Builder struct {
	Role history.Role
	// Block adds the parts of one content block, in the builder's format.
	Block func(b *Builder, block jsontree.Value)

	parts []history.Part
}

// Message returns the message that was read from v.
func (b *Builder) Message(v jsontree.Value) history.Message {
	return history.Message{Role: b.Role, Parts: b.parts, Raw: v.Raw()}
}

// Add adds a part as it is.
func (b *Builder) Add(part history.Part) { b.parts = append(b.parts, part) }

// Content adds a string, a block or an array of either.
func (b *Builder) Content(content jsontree.Value) {
	switch {
	case content.IsString():
		b.Text(content)
	case content.IsArray():
		for block := range content.Items() {
			b.Content(block)
		}
	case content.Exists():
		b.Block(b, content)
	}
}

// Text adds a string, as the kind of part that the message's role makes it.
func (b *Builder) Text(v jsontree.Value) {
	text := Readable(v)
	switch {
	case text == "":
	case b.Role == history.User:
		for _, part := range history.UserParts(text) {
			if part.Kind == history.Checkpoint && len(b.parts) > 0 {
				part.Kind = history.Context // ours always opens its message
			}
			b.Add(part)
		}
	case b.Role == history.Assistant:
		b.Add(history.Part{Kind: history.Text, Text: text})
	default:
		b.Add(history.Part{Kind: history.Context, Text: text})
	}
}

// Quoted adds content that the speaker passes on but did not write.
func (b *Builder) Quoted(content jsontree.Value) {
	b.parts = append(b.parts, b.nested(content)...)
}

func (b *Builder) nested(content jsontree.Value) []history.Part {
	inner := Builder{Role: history.Tool, Block: b.Block}
	inner.Content(content)
	return inner.parts
}

// Call adds a tool call. Its arguments are a string or any other JSON.
func (b *Builder) Call(id, name string, arguments jsontree.Value) {
	b.Add(history.Part{Kind: history.Call, CallID: id, Name: name, Text: Readable(arguments)})
}

// Result adds a tool's result: all of its text as one part, then its images
// and attachments.
func (b *Builder) Result(id string, content jsontree.Value, failed bool) {
	var texts []string
	media := slices.DeleteFunc(b.nested(content), func(p history.Part) bool {
		if p.Text != "" {
			texts = append(texts, p.Text)
		}
		return p.Kind != history.Image && p.Kind != history.Attachment
	})
	b.Add(history.Part{Kind: history.Result, CallID: id, Text: strings.Join(texts, "\n"), Failed: failed})
	b.parts = append(b.parts, media...)
}

// Pending says whether the call or result that was just added leaves its call running.
func (b *Builder) Pending(pending bool) {
	for i, part := range slices.Backward(b.parts) {
		if part.Kind == history.Call || part.Kind == history.Result {
			b.parts[i].Pending = pending
			return
		}
	}
}

// ServerCall adds a call that the provider's server answers.
func (b *Builder) ServerCall(id string, v jsontree.Value) {
	at := len(b.parts)
	b.Unknown(v)
	b.parts[at].CallID, b.parts[at].Pending = id, true
}

// ServerResult adds the answer to such a call. Within one message, which no cut
// can part, the two need no tie.
func (b *Builder) ServerResult(id string, v jsontree.Value) {
	at := len(b.parts)
	b.Unknown(v)
	for i, part := range slices.Backward(b.parts[:at]) {
		if part.Kind == history.Context && part.Pending && part.CallID == id {
			b.parts[i].CallID, b.parts[i].Pending = "", false
			return
		}
	}
	b.parts[at].CallID = id
}

// ServerSummary adds the text with which the provider's server compacted the
// conversation. Without any, that failed and has no effect.
func (b *Builder) ServerSummary(text jsontree.Value) {
	if text := Readable(text); text != "" {
		b.Add(history.Part{Kind: history.Summary, Text: text, Supersedes: true})
	}
}

// Image adds a picture. The URL is empty if the history only refers to it.
func (b *Builder) Image(url string) { b.Add(history.Part{Kind: history.Image, URL: url}) }

// Attachment adds a block that holds, or refers to, something that is not text.
func (b *Builder) Attachment(block jsontree.Value) {
	b.Add(history.Part{Kind: history.Attachment, OpaqueBytes: len(block.Raw())})
}

// Unknown adds a value that the format has no better reading of. Its JSON
// becomes context, and any binary data in it an attachment.
func (b *Builder) Unknown(v jsontree.Value) {
	var s scrubber
	s.write(v)
	b.scrubbed(s)
}

// Aside is [Builder.Unknown] for what only goes with content, such as a citation.
func (b *Builder) Aside(v jsontree.Value) {
	s := scrubber{unsigned: true}
	s.write(v)
	b.scrubbed(s)
}

func (b *Builder) scrubbed(s scrubber) {
	b.Add(history.Part{Kind: history.Context, Text: string(s.text)})
	if s.omitted > 0 {
		b.Add(history.Part{Kind: history.Attachment, OpaqueBytes: s.omitted})
	}
}
