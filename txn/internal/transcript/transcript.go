// Package transcript renders messages as plain text for a summariser.
//
// Each part goes under a line such as [[#12 user]] or [[#14 result 3]]. A line of
// content that starts like one gets a backslash in front, so content cannot
// pass for structure.
package transcript

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/internal/toolcall"
	"github.com/compactx/compactx/marker"
)

// Options say what a transcript holds.
type Options struct {
	References  bool // send lines that an earlier call or result holds as a reference to it
	VisibleOnly bool // leave out the notes that come with sealed reasoning
	// ImageBytes is the largest image to attach, or 0 to attach none. An image
	// weighs at least MinImageBytes, which bounds how many one call carries.
	ImageBytes, MinImageBytes int
}

// A Writer builds one call's transcript, or only weighs it.
type Writer struct {
	Size   guard.Size
	Images []string

	source  *Measured
	options Options
	out     *strings.Builder // nil when only weighing

	numbered int // calls, and results that have none
	pairs    toolcall.Pairer
	repeats  repeats
}

// NewWriter returns a writer of ranges of m. If out is nil it only weighs them.
func NewWriter(m *Measured, options Options, out *strings.Builder) *Writer {
	return &Writer{source: m, options: options, out: out, repeats: repeats{census: m.census}}
}

// Write adds a range.
func (w *Writer) Write(r history.Range) {
	for piece, part := range w.source.Pieces(r) {
		w.WritePiece(piece, part)
	}
}

// HeaderSize is the most that the line above a piece weighs.
var HeaderSize = guard.Size{Tokens: 64, Bytes: 512}

// WritePiece adds a piece of a part.
func (w *Writer) WritePiece(piece Piece, part *history.Part) {
	if piece.Part == 0 {
		w.pairs.NextMessage()
	}
	message := &w.source.messages[piece.Message]
	label, name := w.label(message.Role, part, piece.Byte > 0)
	if message.Number > 0 {
		label = "#" + strconv.Itoa(message.Number) + " " + label
	}
	if part.Kind == history.SealedReasoning && w.options.VisibleOnly {
		w.line(label)
		return
	}
	if piece.End-piece.Byte < len(part.Text) {
		label += ", a piece: bytes " + strconv.Itoa(piece.Byte) + "-" + strconv.Itoa(piece.End) + " of " + strconv.Itoa(len(part.Text))
	}
	w.line(label)
	at := piece.Byte
	if name != "" && w.options.References {
		for repeat := range w.repeats.find(name, w.source.linesOf(piece)) {
			w.content(piece.Position, at, piece.Byte+repeat.from)
			w.line(repeat.label())
			at = piece.Byte + repeat.to
		}
	}
	w.content(piece.Position, at, piece.End)
	w.text("\n")
}

// label returns the words above a part and, if it can be referred to, its name.
func (w *Writer) label(role history.Role, part *history.Part, continued bool) (label, name string) {
	const unread = ", which cannot be shown"
	switch part.Kind {
	case history.Call:
		w.numbered++
		w.pairs.Call(part.CallID, w.numbered)
		name = "call " + strconv.Itoa(w.numbered)
		return name + ": " + tame(part.Name), name
	case history.Result:
		number, ok := w.pairs.Answer(part.CallID)
		if !ok {
			w.numbered++
			number = w.numbered
		}
		name = "result " + strconv.Itoa(number)
		if part.Failed {
			return name + ", an error", name
		}
		return name, name
	case history.Image:
		if size := w.options.ImageSize(part); size.Bytes > 0 && !continued {
			w.Images, w.Size = append(w.Images, part.URL), w.Size.Plus(size)
			return "image " + strconv.Itoa(len(w.Images)) + ", attached", ""
		}
		return "an image" + unread, ""
	case history.Attachment:
		return "an attachment" + unread, ""
	case history.SealedReasoning:
		return "encrypted reasoning" + unread, ""
	case history.SealedSummary:
		return "an encrypted summary" + unread, ""
	case history.Checkpoint:
		return "checkpoint of everything before", ""
	case history.Summary:
		return "summary of everything before", ""
	case history.Delegated:
		return "a task from another agent", ""
	case history.Context:
		return "context from the harness", ""
	case history.Reasoning:
		return "assistant, thinking", ""
	default:
		return tame(string(role)), ""
	}
}

// ImageSize returns what attaching part would weigh, or zero if it is not attached.
func (o Options) ImageSize(part *history.Part) guard.Size {
	if part.Kind != history.Image || len(part.URL) > o.ImageBytes || !strings.HasPrefix(part.URL, "data:image/") {
		return guard.Size{}
	}
	return guard.Size{Tokens: part.FixedTokens(), Bytes: max(o.MinImageBytes, len(part.URL)+HeaderSize.Bytes)}
}

// Unread counts the parts of r that a transcript cannot show.
func (m *Measured) Unread(r history.Range, options Options) (unread marker.Unread) {
	for piece, part := range m.Pieces(r) {
		switch {
		case piece.Byte > 0:
		case part.Kind == history.Image && options.ImageSize(part).Bytes == 0:
			unread.Images++
		case part.Kind == history.Attachment:
			unread.Attachments++
		case part.Kind == history.SealedReasoning:
			unread.SealedReasoning++
		case part.Kind == history.SealedSummary:
			unread.SealedSummaries++
		}
	}
	return unread
}

// tame keeps a name that a model chose from breaking out of its line.
func tame(s string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r == '[' || r == ']' || r == '"' || r == '\\' {
			return '_'
		}
		return r
	}, excerpt.Start(s, 64))
}

func (w *Writer) line(label string) {
	w.Size.Tokens += 3 + len(label)/3
	w.text("[[")
	w.text(label)
	w.text("]]\n")
}

// text adds structure, which JSON lengthens by a byte at most.
func (w *Writer) text(s string) {
	w.Size.Bytes += len(s) + 1
	if w.out != nil {
		w.out.WriteString(s)
	}
}

// content adds the bytes from..to of a part's text, escaped.
func (w *Writer) content(at history.Position, from, to int) {
	part := &w.source.parts[at.Message][at.Part]
	tokens, bytes := part.Between(from, to)
	text := part.Text[from:to]
	w.Size = w.Size.Plus(guard.Size{Tokens: tokens, Bytes: bytes})
	if !part.plain || from > 0 { // a piece may start in the middle of a line
		w.Size, text = w.Size.Plus(Escapes(text)), Escape(text)
	}
	if w.out != nil {
		w.out.WriteString(text)
	}
}

// Escapes returns what [Escape] adds to the weight of text.
func Escapes(text string) guard.Size {
	added := len(Escape(text)) - len(text)
	return guard.Size{Tokens: added, Bytes: 2 * added}
}

// Escape puts a backslash before each line that starts with "[[", after any
// blanks and backslashes. Whatever a reader might take for a line break is one.
func Escape(text string) string {
	var b strings.Builder
	copied := 0
	for at := 0; ; at += len("[[") {
		found := strings.Index(text[at:], "[[")
		if found < 0 {
			break
		}
		at += found
		start := len(strings.TrimRight(text[:at], " \t\\"))
		if before, _ := utf8.DecodeLastRuneInString(text[:start]); start == 0 || strings.ContainsRune(lineBreaks, before) {
			b.WriteString(text[copied:start] + `\`)
			copied = start
		}
	}
	if b.Len() == 0 {
		return text
	}
	return b.String() + text[copied:]
}

const lineBreaks = "\n\r\v\f\u0085\u2028\u2029"
