package checkpoint

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compactx/compactx/internal/toolcall"
)

// Covers returns the numbers of the first and last messages that a checkpoint
// stands for. They are 0 in the first layout.
func Covers(text string) (first, last int) {
	_, text, _ = strings.Cut(text, "\n")
	if _, err := fmt.Sscanf(text, preamble, &first, &last); err != nil {
		return 0, 0
	}
	return first, last
}

// Parse reads a checkpoint's text from the start, line by line. The user's words
// are the only text in it that is not escaped, and each is passed over whole, so
// nothing inside one section can pass for another.
func Parse(text string) Checkpoint {
	var p parser
	p.First, p.Last = Covers(text)
	for text != "" {
		if words, rest, ok := cutWords(text); ok {
			if text = rest; words.Text != "" {
				p.Words = append(p.Words, words)
			}
			continue
		}
		var line string
		line, text, _ = strings.Cut(text, "\n")
		p.read(strings.TrimSuffix(line, "\r"))
	}
	p.close() // it may have been cut short
	return p.Checkpoint
}

// wordsOpening matches the start of the user's words. The first layout has only the tag.
var wordsOpening = regexp.MustCompile(`^(?:#(\d+) ([a-z, ]+): )?<(typed(?:-[0-9a-f]+)?)( shortened)?>`)

func cutWords(text string) (words Words, rest string, ok bool) {
	const longestOpening = 96
	match := wordsOpening.FindStringSubmatch(text[:min(len(text), longestOpening)])
	if match == nil {
		return Words{}, text, false
	}
	words = Words{Occasion: Typed, Shortened: match[4] != ""}
	if match[2] != "" {
		words.Number, _ = strconv.Atoi(match[1])
		words.Occasion = Occasion(match[2])
	}
	if words.Text, rest, ok = strings.Cut(text[len(match[0]):], "</"+match[3]+">"); !ok {
		words.Shortened = true // the checkpoint was cut short
	}
	return words, strings.TrimPrefix(strings.TrimPrefix(rest, "\r"), "\n"), true
}

type parser struct {
	Checkpoint
	section string // the tag of the one that is open
	lines   []string
}

var sections = append([]string{planTag, skillTag, tasksTag, runningTag, "summary"}, fileTags[:]...)

func (p *parser) read(line string) {
	dir, isDir := strings.CutPrefix(line, dirNote)
	switch tag := strings.Trim(line, "<>"); {
	case p.section != "" && line == "</"+p.section+">":
		p.close()
	case p.section != "":
		p.lines = append(p.lines, line)
	case line == "<"+tag+">" && slices.Contains(sections, tag):
		p.section = tag
	case isDir:
		p.Dir = toolcall.Dir(unquotePath(dir))
	default:
		scanCount(line, wordsGone, &p.WordsGone)
		scanCount(line, filesGone, &p.FilesGone)
	}
}

// close takes in the section that is open, if one is.
func (p *parser) close() {
	switch p.section {
	case "":
	case "summary":
		p.Summary = strings.Join(p.lines, "\n")
	case planTag:
		p.Plan = parseNote(p.lines)
	case skillTag:
		p.Skills = append(p.Skills, parseNote(p.lines))
	case tasksTag:
		p.Tasks = parseItems(p.lines)
	case runningTag:
		p.Running = parseItems(p.lines)
	default:
		paths := &p.Files[slices.Index(fileTags[:], p.section)]
		for _, line := range p.lines {
			*paths = append(*paths, unquotePath(line))
		}
	}
	p.section, p.lines = "", nil
}

func parseNote(lines []string) (n Note) {
	if len(lines) > 0 {
		number, name, _ := strings.Cut(strings.TrimPrefix(lines[0], "#"), " ")
		n.Number, _ = strconv.Atoi(number)
		n.Name, n.Text = name, strings.Join(lines[1:], "\n")
	}
	return n
}

func parseItems(lines []string) (items []Item) {
	for _, line := range lines {
		id, text, _ := strings.Cut(line, ": ")
		items = append(items, Item{id, text})
	}
	return items
}

func unquotePath(line string) string {
	if unquoted, err := strconv.Unquote(line); err == nil && line[0] == '"' {
		return unquoted
	}
	return line
}

func scanCount(line, format string, count *int) {
	var n int
	if _, err := fmt.Sscanf(line, format, &n); err == nil {
		*count = n
	}
}
