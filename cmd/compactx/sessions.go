package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/store/file"
)

// A sessionsReport is what sessions prints.
type sessionsReport struct {
	Sessions []agents.Session `json:"sessions"`
}

func (a *app) sessionsCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "sessions",
		Short: "List your agents' sessions, and which are stuck",
		Long: `List the sessions of DSH, Claude Code, Codex and pi: this folder's first, then
the latest. Any command that takes FILE also takes an ID from this list.`,
		Example: `  compactx sessions
  compactx sessions --all | grep -i billing`,
		Args: checked(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			sessions, err := agents.Sessions(cmd.Context(), a.home())
			if err != nil {
				return err
			}
			here := a.currentProject(sessions)
			elsewhere := func(s agents.Session) bool { return here == "" || s.Project != here }
			sessions = append(
				slices.DeleteFunc(slices.Clone(sessions), elsewhere),
				slices.DeleteFunc(sessions, func(s agents.Session) bool { return !elsewhere(s) })...)
			l, shown := a.newListing(here), sessions
			if l.terminal && !all && !a.json {
				shown = l.latest(sessions)
			}
			if err := agents.Describe(cmd.Context(), shown); err != nil {
				return err
			}
			fillWindows(shown)
			switch {
			case a.json:
				return a.printJSON(sessionsReport{shown})
			case len(sessions) == 0:
				_, err := fmt.Fprintf(a.stdout, "No sessions of DSH, Claude Code, Codex or pi were found in %s.\n", cell(l.home))
				return outputError(err)
			}
			return l.print(a.stdout, shown, len(sessions)-len(shown))
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "on a terminal too, list every session and not only the latest")
	return cmd
}

// fillWindows gives each session the window that compact would fit it to.
func fillWindows(sessions []agents.Session) {
	listed := map[string]int{"": 0}
	for i, s := range sessions {
		if _, known := listed[s.Model]; !known {
			model, _ := provider.Lookup(s.Model)
			listed[s.Model] = model.Window
		}
		sessions[i].Window = s.WindowOr(listed[s.Model])
	}
}

// currentProject returns the working folder, or the nearest above it, that has
// sessions. The home folder is above most, so it counts only if it is the working one.
func (a *app) currentProject(sessions []agents.Session) string {
	working, _ := os.Getwd() // then no folder is this one
	resolved, _ := filepath.EvalSymlinks(working)
	for _, dir := range []string{working, resolved} {
		for {
			if slices.ContainsFunc(sessions, func(s agents.Session) bool { return s.Project == dir }) {
				return dir
			}
			if dir = filepath.Dir(dir); dir == a.home().Dir || dir == filepath.Dir(dir) {
				break
			}
		}
	}
	return ""
}

// withFile is [checked] for a command whose first argument is FILE.
func withFile(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return diag.New(diag.InvalidOption, "%s needs a FILE or a session's ID", cmd.Name()).
				WithHint("Run `compactx sessions` to find a session, then `%s ID`.", cmd.CommandPath())
		}
		return checked(check)(cmd, args)
	}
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
