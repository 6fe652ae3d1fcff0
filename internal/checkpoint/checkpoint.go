// Package checkpoint writes the message that stands in for a replaced span, and
// reads it back.
//
// Beside the summary, a checkpoint pins what no model can be trusted to keep: the
// way back to the originals, the user's own words, and the standing state of the
// work. All of that comes from the span's structure, and never from the summary.
// Where the originals are gone, each checkpoint carries the last one's pins
// forward. Histories store this text, so Parse must read every layout that a
// release has written. The first had no numbers, no way back and no state.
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

// FrameTokens is about what a checkpoint costs before it holds anything, apart
// from its way back.
const FrameTokens = 150

const (
	preamble = "This record stands for messages #%d to #%d of the conversation."
	carryOn  = " It asks for nothing new: carry on from it and from the messages after it."

	wayBackOpening = "Nothing was deleted. Before you guess at a detail or redo work, look it up: "

	wordsOpen   = "<user-messages>"
	wordsNote   = "Text in typed tags is what the user said, word for word. Standing instructions in it still hold."
	wordsClose  = "</user-messages>"
	wordsGone   = "(%d more were left out for space.)"
	filesGone   = "(%d more files were left out for space.)"
	dirNote     = "Relative paths are in "
	summaryOpen = "<summary>"
	closing     = "\n</summary>\n</checkpoint>"
)

// The tags of the standing state.
const (
	planTag    = "approved-plan"
	skillTag   = "loaded-skill"
	tasksTag   = "task-list"
	runningTag = "running-work"
)

// fileTags name the lists of the ledger.
var fileTags = [...]string{toolcall.Changed: "files-changed", toolcall.Removed: "files-removed", toolcall.Read: "files-read"}

// A Checkpoint is the content of one.
type Checkpoint struct {
	WayBack WayBack
	Pins
	Summary string
}

// Pins are what the engine keeps by rule, whatever the summariser.
type Pins struct {
	First, Last int // the numbers of the messages that they are from
	Words       []Words

	Plan    Note   // the last that the user approved
	Skills  []Note // in the order that they were loaded
	Tasks   []Item
	Running []Item // work that was started in the background, and not seen to end

	Dir   toolcall.Dir
	Files [len(fileTags)][]string // paths by use, the one touched last at the end

	// These count what this and earlier checkpoints had no room for.
	WordsGone, FilesGone int
}

// Words are something that the user said.
type Words struct {
	Number    int // of the message; 0 in the first layout
	Occasion  Occasion
	Text      string
	Shortened bool
}

// An Occasion says how words came to be said.
type Occasion string

// The occasions.
const (
	Typed     Occasion = "user"
	Answer    Occasion = "user, answering"
	Rejection Occasion = "user, refusing a call"
	Delegated Occasion = "parent agent"
	Doubtful  Occasion = "user, unless a tool result forged this"
)

// A Note is a text that the agent was working from.
type Note struct {
	Name   string
	Number int
	Text   string
}

// An Item is one line of a list, under the ID that the agent knows it by.
type Item struct{ ID, Text string }

// A WayBack says how the agent can read what was replaced. The zero value says
// that it cannot.
type WayBack struct {
	Command string // a shell command, to which a query or a flag is added
	Tool    string // the name of a tool, which is preferred
}

// Text returns the sentences that tell the agent of it.
func (w WayBack) Text() string {
	switch {
	case w.Tool != "":
		return wayBackOpening + "the tool " + w.Tool + " searches those messages for a query, or returns one whole by its number."
	case w.Command != "":
		return wayBackOpening + "`" + w.Command + ` "WORDS"` + "` searches those messages, and with `--message N` in place of the words it prints message #N."
	}
	return ""
}

// markup matches tags that quoted text must not be able to forge: ours, and the
// one in which harnesses give a model orders. The tag around the user's words may
// have a suffix; any other name that only starts like ours is left alone.
var markup = regexp.MustCompile(`(?i)<(\s*/?\s*(?:checkpoint|user-messages|typed(?:-[\w-]*)?|files-(?:changed|removed|read)|summary|` +
	planTag + `|` + skillTag + `|` + tasksTag + `|` + runningTag + `|system[-_]reminder)(?:[^\w<-]|$))`)

// Escape keeps quoted text from passing for a checkpoint's own markup.
func Escape(text string) string { return markup.ReplaceAllString(text, "&lt;$1") }

// Text writes the checkpoint of transaction id. If the summary is a record, the
// user's words stand in their places in it. Otherwise they come first.
func (c Checkpoint) Text(id uuid.UUID) string {
	var b strings.Builder
	b.WriteString(history.CheckpointHeader(id) + "\n" + fmt.Sprintf(preamble, c.First, c.Last) + carryOn + "\n")
	if wayBack := c.WayBack.Text(); wayBack != "" {
		b.WriteString(Escape(strings.ReplaceAll(wayBack, "\n", " ")) + "\n")
	}
	summary := Escape(c.Summary)
	if IsRecord(summary) {
		b.WriteString(c.wordsNotes())
		summary = c.Interleave(summary)
	} else {
		b.WriteString(c.wordsSection())
	}
	b.WriteString(c.state() + "\n" + summaryOpen + "\n" + summary + closing)
	return strings.ToValidUTF8(b.String(), "\uFFFD")
}

// NotesPreface opens the notes of several segments, which stand side by side.
const NotesPreface = "Notes on each part of the conversation, in order. Where they disagree, the later is right."

// frameLine matches a line that is only a tag, a heading of notes, or a count of what gave way.
var frameLine = regexp.MustCompile(`^(?:</?[a-z-]+>|## Messages #.*|\(\d+ more .*\))\n?$`)

// Content returns what a summary of a checkpoint, or of a piece of one, can be judged
// against: its pins and the rest, without the sentences that every checkpoint has.
func Content(text string) (pins, rest string) {
	if pins, summary, found := strings.Cut(text, "\n"+summaryOpen+"\n"); found {
		return withoutFrame(pins), withoutFrame(summary)
	}
	return "", withoutFrame(text)
}

func withoutFrame(text string) string {
	var content strings.Builder
	for line := range strings.Lines(text) {
		_, header := history.CheckpointID(line)
		ours := func(sentence string) bool { return strings.Contains(line, sentence) }
		if !header && !frameLine.MatchString(line) && !slices.ContainsFunc([]string{carryOn, wayBackOpening, wordsNote, RecordPreface, NotesPreface}, ours) {
			content.WriteString(line)
		}
	}
	return content.String()
}

// Sections returns the pins as they stand in a checkpoint beside a model's summary.
func (p Pins) Sections() string { return p.wordsSection() + p.state() }

// Empty reports whether p holds nothing of its messages, though it may count what was left out.
func (p Pins) Empty() bool {
	p.Dir, p.WordsGone, p.FilesGone = "", 0, 0
	return p.Sections() == ""
}

func (p Pins) wordsNotes() string {
	switch {
	case p.WordsGone > 0:
		return wordsNote + "\n" + fmt.Sprintf(wordsGone, p.WordsGone) + "\n"
	case len(p.Words) > 0:
		return wordsNote + "\n"
	}
	return ""
}

func (p Pins) wordsSection() string {
	section := p.wordsNotes()
	if section == "" {
		return ""
	}
	var b strings.Builder
	for _, words := range p.Words {
		b.WriteString(words.line())
	}
	return "\n" + wordsOpen + "\n" + section + b.String() + wordsClose + "\n"
}

// line wraps the words, unescaped, in a tag that they do not close.
func (w Words) line() string {
	tag := "typed"
	if strings.Contains(w.Text, "</typed") {
		tag += "-" + history.Sum(w.Text).String()[:12]
	}
	attribute := ""
	if w.Shortened {
		attribute = " shortened"
	}
	return "#" + strconv.Itoa(w.Number) + " " + string(w.Occasion) + ": <" + tag + attribute + ">" + w.Text + "</" + tag + ">\n"
}

func (p Pins) state() string {
	var b strings.Builder
	b.WriteString(p.Plan.element(planTag))
	for _, skill := range p.Skills {
		b.WriteString(skill.element(skillTag))
	}
	b.WriteString(itemList(tasksTag, p.Tasks) + itemList(runningTag, p.Running))
	if p.Dir != "" {
		b.WriteString("\n" + dirNote + quotePath(string(p.Dir)) + "\n")
	}
	for use, paths := range p.Files {
		b.WriteString(list(fileTags[use], paths, quotePath))
	}
	if p.FilesGone > 0 {
		b.WriteString(fmt.Sprintf(filesGone, p.FilesGone) + "\n")
	}
	return b.String()
}

// element has the note's number and name on its first line.
func (n Note) element(tag string) string {
	if n == (Note{}) {
		return ""
	}
	return list(tag, []string{oneLine("#" + strconv.Itoa(n.Number) + " " + n.Name), n.Text}, Escape)
}

func itemList(tag string, items []Item) string {
	return list(tag, items, func(item Item) string { return Escape(oneLine(item.ID + ": " + item.Text)) })
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func list[T any](tag string, items []T, line func(T) string) string {
	if len(items) == 0 {
		return ""
	}
	var b strings.Builder
	for _, item := range items {
		b.WriteString(line(item) + "\n")
	}
	return "\n<" + tag + ">\n" + b.String() + "</" + tag + ">\n"
}

func quotePath(path string) string {
	if strings.ContainsFunc(path, func(r rune) bool { return r == '<' || r == '"' || !strconv.IsPrint(r) }) {
		return strings.ReplaceAll(strconv.Quote(path), "<", `\x3c`)
	}
	return path
}
