package file

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/compactx/compactx/internal/agents/agentlog"
)

// Resume returns the shell command that carries on the session that Apply
// writes. It is empty unless the file has been read and is an agent's log.
func (s *Source) Resume() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil || s.last.log == nil || s.target == "" {
		return ""
	}
	return shell(s.last.log.Resume(s.target))
}

// shell writes a command for a person to paste. Its words come from a log, so
// each is quoted.
func shell(command agentlog.Command) string {
	line := quote(command.Args...)
	if command.Dir == "" || line == "" {
		return line
	}
	return quote("cd", command.Dir) + " && " + line
}

func quote(args ...string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i], _ = syntax.Quote(strings.ReplaceAll(arg, "\x00", ""), syntax.LangBash) // which can quote all else
	}
	return strings.Join(words, " ")
}
