package toolcall

import (
	"regexp"
	"strings"

	"github.com/compactx/compactx/internal/jsontree"
)

// A Change is what an edit did to one file. It holds either a patch, or the
// texts from before and after.
type Change struct {
	patch         string
	before, after []string
	// Whole means that the file was written from nothing.
	Whole bool
}

func changeIn(args Arguments) (c Change) {
	if content := args.Any("content", "filetext", "contents"); content.IsString() {
		return Change{after: []string{content.Text()}, Whole: true}
	}
	add := func(edit Arguments) {
		c.before = append(c.before, edit.Any("oldstring", "oldstr", "oldtext", "old", "search").Text())
		c.after = append(c.after, edit.Any("newstring", "newstr", "newtext", "newsource", "inserttext", "new", "replace").Text())
	}
	add(args)
	for edit := range args.Any("edits").Items() {
		add(Arguments{edit})
	}
	return c
}

// Diff returns the lines that the edit added, each after a "+", and then those
// that it took out, each after a "-". Lines that only moved, blank lines and
// indentation are left out.
func (c Change) Diff() string {
	before, after := c.before, c.after
	for line := range strings.Lines(c.patch) {
		switch line[0] {
		case '+':
			after = append(after, line[1:])
		case '-':
			before = append(before, line[1:])
		}
	}
	var diff strings.Builder
	writeMissing(&diff, "+", after, before)
	writeMissing(&diff, "-", before, after)
	return strings.TrimSuffix(diff.String(), "\n")
}

// writeMissing writes the lines of texts that others lack.
func writeMissing(diff *strings.Builder, mark string, texts, others []string) {
	spare := map[string]int{}
	for _, text := range others {
		for line := range strings.Lines(text) {
			spare[strings.TrimSpace(line)]++
		}
	}
	for _, text := range texts {
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			spare[line]--
			if spare[line] < 0 && line != "" {
				diff.WriteString(mark + line + "\n")
			}
		}
	}
}

const patchOpening = "*** Begin Patch"

var patchHeader = regexp.MustCompile(`^\*\*\* ((?:Add|Update|Delete) File|Move to): (.+?)\r?\n`)

// patching returns the action of a text that holds a patch in apply_patch's
// notation, or the zero Action if it holds none.
func patching(text string) (action Action) {
	_, patch, found := strings.Cut(text, patchOpening)
	for found {
		action.Effect = Edits
		at := strings.Index(patch, "\n*** ")
		if last := len(action.Files) - 1; last >= 0 {
			action.Files[last].Change.patch += patch[:max(0, at+1)]
		}
		if at < 0 {
			break
		}
		patch = patch[at+1:]
		if header := patchHeader.FindStringSubmatch(patch); header != nil {
			file := File{Path: header[2], Use: Changed, Change: Change{Whole: header[1] == "Add File"}}
			if header[1] == "Delete File" {
				file.Use = Removed
			}
			if header[1] == "Move to" && len(action.Files) > 0 {
				action.Files[len(action.Files)-1].Use = Removed
			}
			action.Files = append(action.Files, file)
		}
	}
	return action
}

// A jsString is a string in a JavaScript program, with the key that it is the value of.
var jsString = regexp.MustCompile("(?:\\b(cmd|command)[\"']?\\s*:\\s*)?(\"(?:[^\"\\\\\\n]|\\\\.)*\"|'(?:[^'\\\\\\n]|\\\\.)*'|`(?:[^`\\\\]|\\\\(?s:.))*`)")

// parseProgram reads a program that Codex's exec tool runs, in which JavaScript
// calls the other tools. Their commands and patches are strings in it.
func parseProgram(program string) (action Action) {
	for _, match := range jsString.FindAllStringSubmatch(program[:min(len(program), maxScriptBytes)], -1) {
		switch text := unquoteJS(match[2]); {
		case strings.Contains(text, patchOpening):
			action = action.then(patching(text))
		case match[1] != "":
			action = action.then(parseShell(text))
		}
	}
	return action
}

var jsEscapes = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\t`, "\t", `\'`, "'", "\\`", "`", `\$`, "$", `\"`, `"`)

func unquoteJS(literal string) string {
	if v, err := jsontree.Parse([]byte(literal)); err == nil {
		return v.Text()
	}
	return jsEscapes.Replace(literal[1 : len(literal)-1])
}
