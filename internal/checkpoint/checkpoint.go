// Package checkpoint writes the message that stands in for a replaced span, and
// reads it back.
//
// Beside the summary, a checkpoint pins what no model can be trusted to keep:
// the user's own words and a ledger of files. Both come from the span's
// structure, never from the summary or a tool's result, and each checkpoint
// carries the last one's forward. Histories store this text, so Parse must
// read every layout that a release has written.
package checkpoint

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/toolcall"
)

// FrameTokens is about what a checkpoint costs before it holds anything.
const FrameTokens = 150

const (
	preamble = "The conversation before this point was replaced by this record. It asks for nothing: carry on from it and from the messages after it."

	wordsOpen   = "<user-messages>"
	wordsNote   = "What the user typed, word for word, oldest first. Standing instructions among them still hold."
	wordsClose  = "</user-messages>"
	wordsGone   = "(%d more were left out for space.)"
	filesGone   = "(%d more files were left out for space.)"
	summaryOpen = "<summary>"
	closing     = "\n</summary>\n</checkpoint>"
)

// fileTags name the lists of the ledger.
var fileTags = [...]string{toolcall.Changed: "files-changed", toolcall.Removed: "files-removed", toolcall.Read: "files-read"}

// A Checkpoint is the content of one.
type Checkpoint struct {
	Pins
	Summary string
}

// Pins are what the engine carries from one checkpoint to the next.
type Pins struct {
	Words []Words
	Files [len(fileTags)][]string // paths by use, the one touched last at the end

	// These count what this and earlier checkpoints had no room for.
	WordsGone, FilesGone int
}

// Words are one message that the user typed.
type Words struct {
	Text      string
	Shortened bool
}

// markup matches tags that a summary must not be able to forge: ours, and the
// one in which harnesses give a model orders.
var markup = regexp.MustCompile(`(?i)<(\s*/?\s*(?:checkpoint|user-messages|typed|files-(?:changed|removed|read)|summary|system[-_]reminder)\b)`)

// Text writes the checkpoint of transaction id.
func (c Checkpoint) Text(id uuid.UUID) string {
	var b strings.Builder
	line := func(text string) { b.WriteString(text + "\n") }
	line(history.CheckpointHeader(id))
	line(preamble)
	if len(c.Words) > 0 || c.WordsGone > 0 {
		line("\n" + wordsOpen + "\n" + wordsNote)
		for _, words := range c.Words {
			line(words.element())
		}
		if c.WordsGone > 0 {
			line(fmt.Sprintf(wordsGone, c.WordsGone))
		}
		line(wordsClose)
	}
	for use, paths := range c.Files {
		b.WriteString(pathList(fileTags[use], paths))
	}
	if c.FilesGone > 0 {
		line(fmt.Sprintf(filesGone, c.FilesGone))
	}
	line("\n" + summaryOpen)
	b.WriteString(markup.ReplaceAllString(c.Summary, "&lt;$1") + closing)
	return strings.ToValidUTF8(b.String(), "\uFFFD")
}

// element wraps the words, unescaped, in a tag that they do not close.
func (w Words) element() string {
	tag := "typed"
	if strings.Contains(w.Text, "</typed") {
		tag += "-" + history.Sum(w.Text).String()[:12]
	}
	attribute := ""
	if w.Shortened {
		attribute = " shortened"
	}
	return "<" + tag + attribute + ">" + w.Text + "</" + tag + ">"
}

func pathList(tag string, paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	var b strings.Builder
	b.WriteString("\n<" + tag + ">\n")
	for _, path := range paths {
		if strings.ContainsFunc(path, func(r rune) bool { return r == '<' || r == '"' || !strconv.IsPrint(r) }) {
			path = strings.ReplaceAll(strconv.Quote(path), "<", `\x3c`)
		}
		b.WriteString(path + "\n")
	}
	b.WriteString("</" + tag + ">\n")
	return b.String()
}

// Parse reads a checkpoint's text from the start, section by section, so that
// nothing inside one section can pass for another.
func Parse(text string) Checkpoint {
	var c Checkpoint
	var paths *[]string // the list being read
	for text != "" {
		if paths == nil && strings.HasPrefix(text, "<typed") {
			words, rest, ok := parseWords(text)
			if !ok {
				break // it was cut short
			}
			c.Words, text = append(c.Words, words), rest
			continue
		}
		var line string
		line, text, _ = strings.Cut(text, "\n")
		line = strings.TrimSuffix(line, "\r")
		switch use := slices.IndexFunc(fileTags[:], func(tag string) bool { return line == "<"+tag+">" }); {
		case line == summaryOpen:
			c.Summary, _, _ = strings.Cut(text, closing)
			return c
		case use >= 0:
			paths = &c.Files[use]
		case strings.HasPrefix(line, "</"):
			paths = nil
		case paths != nil:
			if unquoted, err := strconv.Unquote(line); err == nil && line[0] == '"' {
				line = unquoted
			}
			*paths = append(*paths, line)
		default:
			scanCount(line, wordsGone, &c.WordsGone)
			scanCount(line, filesGone, &c.FilesGone)
		}
	}
	return c
}

func parseWords(text string) (words Words, rest string, ok bool) {
	open, rest, _ := strings.Cut(text[1:], ">")
	tag, shortened := strings.CutSuffix(open, " shortened")
	words.Shortened = shortened
	words.Text, rest, ok = strings.Cut(rest, "</"+tag+">")
	return words, rest, ok
}

func scanCount(line, format string, count *int) {
	var n int
	if _, err := fmt.Sscanf(line, format, &n); err == nil {
		*count = n
	}
}
