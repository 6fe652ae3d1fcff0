// Package agents lists the coding agents whose session logs compactx reads, and
// finds those logs in a user's home folder.
//
// To add an agent, write a package beside the others that implements
// [agentlog.Agent], and add it to the list below.
package agents

import (
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/agents/claude"
	"github.com/compactx/compactx/internal/agents/codex"
	"github.com/compactx/compactx/internal/agents/dsh"
	"github.com/compactx/compactx/internal/agents/pi"
)

// All is the registry. Claude Code comes last because its logs have no header,
// so it claims files on weaker evidence than the others do.
var All = []agentlog.Agent{dsh.Agent, pi.Agent, codex.Agent, claude.Agent}

// Recognise returns the agent whose log opens so, or nil if it is none's.
func Recognise(opening agentlog.Opening) agentlog.Agent {
	for _, agent := range All {
		if agent.Recognise(opening) {
			return agent
		}
	}
	return nil
}
