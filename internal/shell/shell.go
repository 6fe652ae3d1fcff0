// Package shell writes a command for a person to paste. Its words may come from a
// log, so each is quoted.
package shell

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A Command is a program to run.
type Command struct {
	Dir  string   // where to run it, if that matters
	Env  []string // each NAME=VALUE
	Args []string
}

// A Shell is a language of commands.
type Shell int

// The shells.
const (
	Bash Shell = iota // and the others of Unix, unless a word holds a control character
	PowerShell
	Cmd
)

// Of returns the shell that a process was most likely started from. On Windows, Git
// Bash sets SHELL and cmd sets PROMPT.
func Of(goos string, getenv func(string) string) Shell {
	switch {
	case goos != "windows", getenv("SHELL") != "":
		return Bash
	case getenv("PROMPT") != "":
		return Cmd
	}
	return PowerShell
}

// Line writes c on one line. It returns "" if c is empty, or cannot be written safely.
func (s Shell) Line(c Command) string {
	switch {
	case len(c.Args) == 0:
		return ""
	case s == PowerShell:
		return powerShell(c)
	case s == Cmd:
		return cmd(c)
	}
	return bash(c)
}

func bash(c Command) string {
	quote := func(word string) string {
		quoted, _ := syntax.Quote(strings.ReplaceAll(word, "\x00", ""), syntax.LangBash) // which can quote all else
		return quoted
	}
	line := join(c.Args, quote)
	if c.Env != nil {
		line = "env " + join(c.Env, quote) + " " + line
	}
	if c.Dir != "" {
		line = "cd " + quote(c.Dir) + " && " + line
	}
	return line
}

var (
	// plain matches the words that neither of Windows' shells reads anything into.
	plain = regexp.MustCompile(`^(?:--)?[a-zA-Z][\w-]*$`)
	// PowerShell takes typographic quotes for plain ones.
	singleQuotes = regexp.MustCompile(`['‘’‚‛]`)
	// cmd has no way to keep these inside double quotes.
	beyondCmd = regexp.MustCompile(`["%!\x00-\x1f]`)
)

// powerShell joins with semicolons, since the version that comes with Windows has no &&.
func powerShell(c Command) (line string) {
	quote := func(word string) string { return "'" + singleQuotes.ReplaceAllString(word, "$0$0") + "'" }
	if c.Dir != "" {
		line = "Set-Location -ErrorAction Stop -LiteralPath " + quote(c.Dir) + "; "
	}
	for _, variable := range c.Env {
		name, value, _ := strings.Cut(variable, "=")
		line += "$env:" + name + " = " + quote(value) + "; "
	}
	return line + join(c.Args, unlessPlain(quote))
}

func cmd(c Command) (line string) {
	if beyondCmd.MatchString(c.Dir + strings.Join(c.Env, "") + strings.Join(c.Args, "")) {
		return ""
	}
	quote := func(word string) string { return `"` + word + `"` }
	if c.Dir != "" {
		line = "cd /d " + quote(c.Dir) + " && "
	}
	for _, variable := range c.Env {
		line += "set " + quote(variable) + " && "
	}
	return line + join(c.Args, unlessPlain(quote))
}

func unlessPlain(quote func(string) string) func(string) string {
	return func(word string) string {
		if plain.MatchString(word) {
			return word
		}
		return quote(word)
	}
}

func join(words []string, quote func(string) string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}
