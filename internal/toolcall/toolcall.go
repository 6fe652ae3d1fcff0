// Package toolcall works out what an agent's tool call does and how it ended,
// from the names, arguments and results that coding agents commonly give their
// tools.
package toolcall

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
)

// An Action is what a call does, as far as it is plain.
type Action struct {
	Effect  Effect
	Command string // the shell command that it runs, if any
	Dir     string // where it runs, if the call says
	Files   []File // in the order that it touches them
}

// An Effect says what a call is for.
type Effect int

// The effects.
const (
	// Asks is any call that we do not know. What it returns may have come from
	// anywhere, so it cannot be counted on to be had again.
	Asks Effect = iota
	// Looks reads what is on disk, and changes nothing.
	Looks
	// Edits changes files, and the call itself says how.
	Edits
	// Runs is a command that may do anything.
	Runs
)

// A File is a path, and what is done to it.
type File struct {
	Path   string
	Use    Use
	Change Change // of an edit
}

// A Use is something done to a file.
type Use int

// The uses.
const (
	Changed Use = iota
	Removed     // or moved away
	Read
)

// Arguments are those of a call. They hold nothing if it has no JSON object.
type Arguments struct{ jsontree.Value }

// ArgumentsOf reads the arguments of a call.
func ArgumentsOf(call history.Part) Arguments {
	if !strings.HasPrefix(strings.TrimSpace(call.Text), "{") {
		return Arguments{}
	}
	v, _ := jsontree.Parse([]byte(call.Text)) // models write broken arguments too
	return Arguments{v}
}

// Any returns the first of the named arguments that there is. Agents spell one
// name in several ways, so give each in the form that [Fold] does.
func (a Arguments) Any(names ...string) (found jsontree.Value) {
	best := len(names)
	for name, value := range a.Members() {
		if i := slices.Index(names[:best], Fold(name.Text())); i >= 0 && value.Exists() {
			found, best = value, i
		}
	}
	return found
}

// Fold returns a name in lower case and without separators, so that
// "TodoWrite" and "todo_write" are one.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// script returns a command that is given as a script, or as the arguments of a program.
func script(command jsontree.Value) string {
	if !command.IsArray() {
		return command.Text()
	}
	var argv []string
	for word := range command.Items() {
		argv = append(argv, word.Text())
	}
	if len(argv) == 3 && (argv[1] == "-c" || argv[1] == "-lc") {
		argv = argv[2:]
	}
	return strings.Join(argv, " ")
}

// searches are the tools that only find or list files, or other tools.
var searches = []string{"grep", "glob", "ls", "find", "listdir", "listfiles", "searchfiles", "grepfiles", "grepsearch", "codebasesearch", "toolsearch"}

// useOf tells from a tool's name, and the command that it is given, what it does to its file.
func useOf(tool, command string) (use Use, known bool) {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(tool, word) })
	}
	switch {
	case command == "view":
		return Read, true
	case has("delete", "remove") && has("file", "path"):
		return Removed, true
	case has("edit", "write", "create", "replace", "patch", "insert", "append", "save"):
		return Changed, true
	}
	return Read, tool == "cat" || has("read", "view", "open")
}

// Parse returns what call does.
func Parse(call history.Part) Action {
	tool, args := Fold(call.Name), ArgumentsOf(call)
	if !args.Exists() { // a tool that takes free text
		if tool == "exec" {
			return parseProgram(call.Text)
		}
		return patching(call.Text)
	}
	file := args.Any("filepath", "path", "notebookpath", "targetfile", "filename", "file").Text()
	command := script(args.Any("command", "cmd"))
	switch use, known := useOf(tool, command); {
	case slices.Contains(searches, tool):
		return Action{Effect: Looks}
	case known && file != "" && use == Read:
		return Action{Effect: Looks, Files: []File{{Path: file, Use: Read}}}
	case known && file != "":
		return Action{Effect: Edits, Files: []File{{file, use, changeIn(args)}}}
	case strings.Contains(command, patchOpening):
		return patching(command)
	case command != "":
		return running(command, args.Any("workdir", "cwd").Text())
	}
	return patching(args.Any("input", "patch", "patchtext").Text())
}

// running returns the action of a script that is run in dir, which may be "".
func running(command, dir string) Action {
	action := parseShell(command)
	action.Dir = dir
	if dir == "" {
		return action
	}
	for i, file := range action.Files {
		if !path.IsAbs(file.Path) && !strings.HasPrefix(file.Path, "~") {
			action.Files[i].Path = path.Join(dir, file.Path)
		}
	}
	return action
}

// then returns the action of doing a and then b.
func (a Action) then(b Action) Action {
	if a.Command != "" && b.Command != "" {
		a.Command += "\n"
	}
	return Action{max(a.Effect, b.Effect), a.Command + b.Command, cmp.Or(a.Dir, b.Dir), append(a.Files, b.Files...)}
}
