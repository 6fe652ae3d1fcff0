package file

import (
	"github.com/compactx/compactx/history/agentlog"
	"github.com/compactx/compactx/history/claude"
	"github.com/compactx/compactx/history/codex"
	"github.com/compactx/compactx/history/dsh"
	"github.com/compactx/compactx/history/pi"
)

// agents are asked in turn whether a file is their log.
var agents = []agentlog.Agent{dsh.Agent, pi.Agent, codex.Agent, claude.Agent}
