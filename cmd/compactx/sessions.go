package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/compactx/compactx/internal/agents"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/store/file"
)

const barCells = 10

// A sessionsReport is what sessions prints.
type sessionsReport struct {
	Sessions []agents.Session `json:"sessions"`
}

func (a *app) sessionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sessions",
		Short: "List your agents' sessions, and how full each is",
		Long: `List the sessions of DSH, Claude Code, Codex and pi, the latest first. Any
command that takes FILE also takes an ID from this list, or its first 8 or more
characters.`,
		Example: `  compactx sessions | head`,
		Args:    checked(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			sessions, err := agents.Sessions(cmd.Context(), a.home())
			if err != nil {
				return err
			}
			windows := map[string]int{"": 0}
			for i := range sessions {
				s := &sessions[i]
				if _, known := windows[s.Model]; !known && s.Window == 0 {
					model, _ := provider.Lookup(s.Model)
					windows[s.Model] = model.Window
				}
				s.Window = cmp.Or(s.Window, windows[s.Model])
			}
			if a.json {
				return a.printJSON(sessionsReport{sessions})
			}
			return a.printSessions(sessions)
		},
	}
}

func (a *app) printSessions(sessions []agents.Session) error {
	t := newTable(a.stdout)
	if len(sessions) == 0 {
		t.row("No sessions of DSH, Claude Code, Codex or pi were found in " + a.home().Dir + ".")
		return t.flush()
	}
	t.row("AGENT", "ID", "AGE", "TOKENS", "FULL", "PROJECT")
	for _, s := range sessions {
		size, full := number(s.Tokens), fullness(s.Tokens, s.Window)
		if s.Problem != nil {
			size, full = "-", string(s.Problem.Code)
		}
		t.row(s.Agent, cmp.Or(s.ID, "-"), humanize.Time(s.Modified), size, full, cmp.Or(s.Project, s.Path))
	}
	return t.flush()
}

func fullness(tokens, window int) string {
	if window <= 0 {
		return "window unknown"
	}
	share := max(0, float64(tokens)/float64(window))
	filled := int(min(share, 1)*barCells + 0.5)
	return fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", filled), strings.Repeat("░", barCells-filled), 100*share)
}

// home returns where the agents look for their files.
func (a *app) home() agentlog.Home {
	return agentlog.Home{Dir: cmp.Or(a.getenv("HOME"), a.getenv("USERPROFILE")), Getenv: a.getenv}
}

// sessionPath returns the log of the session that name is the ID of, or else
// name. A file of that name comes first.
func (a *app) sessionPath(ctx context.Context, name string) (string, error) {
	if _, err := os.Lstat(name); err == nil || name == file.Standard || filepath.Base(name) != name {
		return name, nil
	}
	path, err := agents.Find(ctx, a.home(), name)
	return cmp.Or(path, name), err
}
