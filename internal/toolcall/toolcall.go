// Package toolcall works out what an agent's tool call does, from the names and
// arguments that coding agents commonly give their tools.
package toolcall

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/history"
)

// An Action is what a call does, as far as it is plain.
type Action struct {
	Command string // the shell command that it runs, if any
	Files   []File // in the order that it touches them
}

// A File is a path, and what is done to it.
type File struct {
	Path string
	Use  Use
}

// A Use is something done to a file.
type Use int

// The uses.
const (
	Changed Use = iota
	Removed     // or moved away
	Read
)

// arguments are those that matter here. Names match whatever their case and underscores.
type arguments struct {
	Path         string  `json:"path"`
	FilePath     string  `json:"file_path"`
	File         string  `json:"file"`
	Filename     string  `json:"filename"`
	TargetFile   string  `json:"target_file"`
	NotebookPath string  `json:"notebook_path"`
	Command      command `json:"command"`
	Cmd          command `json:"cmd"`
	Input        string  `json:"input"`
	Patch        string  `json:"patch"`
	PatchText    string  `json:"patch_text"`
}

// A command is given as a script, or as the arguments of a program.
type command string

func (c *command) UnmarshalJSON(data []byte) error {
	var argv []string
	if json.Unmarshal(data, &argv) != nil {
		return json.Unmarshal(data, (*string)(c), jsontext.AllowInvalidUTF8(true))
	}
	if len(argv) == 3 && (argv[1] == "-c" || argv[1] == "-lc") {
		argv = argv[2:]
	}
	*c = command(strings.Join(argv, " "))
	return nil
}

var patchHeader = regexp.MustCompile(`(?m)^\*\*\* ((?:Add|Update|Delete) File|Move to): (.+?)\r?$`)

// useOf tells from a tool's name, and the command that it is given, what it does to its file.
func useOf(tool, command string) (use Use, known bool) {
	tool = strings.ToLower(tool)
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
	if !strings.HasPrefix(strings.TrimSpace(call.Text), "{") {
		return Action{Files: patched(call.Text)} // a tool that takes free text
	}
	var args arguments
	// Models write broken arguments too. What was decoded before the fault still counts.
	_ = json.Unmarshal([]byte(call.Text), &args, json.MatchCaseInsensitiveNames(true),
		jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

	path := cmp.Or(args.FilePath, args.Path, args.NotebookPath, args.TargetFile, args.Filename, args.File)
	script := string(cmp.Or(args.Command, args.Cmd))
	if use, known := useOf(call.Name, script); known && path != "" {
		return Action{Files: []File{{path, use}}}
	}
	if script != "" {
		action := parseShell(script)
		action.Files = append(action.Files, patched(script)...)
		return action
	}
	return Action{Files: patched(cmp.Or(args.Input, args.Patch, args.PatchText))}
}

// patched returns the files that a patch in apply_patch's notation changes.
func patched(text string) (files []File) {
	if !strings.Contains(text, "*** Begin Patch") {
		return nil
	}
	for _, match := range patchHeader.FindAllStringSubmatch(text, -1) {
		file := File{match[2], Changed}
		if match[1] == "Delete File" {
			file.Use = Removed
		}
		files = append(files, file)
	}
	return files
}
