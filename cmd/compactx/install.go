package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/adapter"
	"github.com/compactx/compactx/internal/install"
	"github.com/compactx/compactx/store/postgres"
)

// An installation is what install and uninstall report of one agent.
type installation struct {
	Agent   string           `json:"agent"`
	State   string           `json:"state"`
	Model   string           `json:"model,omitzero"`
	Changes []install.Change `json:"changes"`
	Notes   []string         `json:"notes,omitzero"`

	title string
}

// An installStep does one command's work for one agent, and fills in the report.
type installStep func(agent install.Agent, folder string, report *installation) error

func agentNames() (names []string) {
	for _, agent := range install.Agents {
		names = append(names, agent.Name)
	}
	return names
}

func (a *app) installCommand() *cobra.Command {
	var model string
	var check bool
	cmd := &cobra.Command{
		Use:   "install [claude|pi|dsh|codex]...",
		Short: "Make an agent's own /compact use compactx",
		Long: `Install a small adapter into each agent that is named, or else into each that is
found. Its /compact and automatic compaction then give compactx's checkpoint, and
its model gets a tool to recall what was replaced. Codex keeps its own compaction,
and gets your words and the state of the work back after it.`,
		Example: `  compactx install                        # every agent; no model, no network
  compactx install claude --model haiku   # notes by that model, on Claude Code's own login
  compactx install --check`,
		ValidArgs: agentNames(),
		Args:      checked(cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.adapterSettings(cmd, model)
			if err != nil {
				return err
			}
			if check {
				return a.forAgents(args, true, checkStep(s))
			}
			return a.forAgents(args, false, installStepWith(s))
		},
	}
	cmd.Flags().StringVar(&model, "model", "", "have this model write the notes, through the agent and on its login (default: no model)")
	cmd.Flags().BoolVar(&check, "check", false, "say what is in place, and change nothing")
	return cmd
}

func (a *app) uninstallCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "uninstall [claude|pi|dsh|codex]...",
		Short:     "Give an agent its own compaction back",
		Long:      "Remove what install added, from each agent that is named or else from all. Sessions and the journal stay.",
		ValidArgs: agentNames(),
		Args:      checked(cobra.OnlyValidArgs),
		RunE:      func(_ *cobra.Command, args []string) error { return a.forAgents(args, true, uninstallStep) },
	}
}

// adapterSettings names this program by its path, as an agent that a desktop starts
// has another PATH. A link on the PATH is preferred, since it outlasts an upgrade.
func (a *app) adapterSettings(cmd *cobra.Command, model string) (install.Settings, error) {
	s := install.Settings{Version: adapter.Version, Model: model, Tools: declaredTools()}
	path, err := exec.LookPath(program())
	if err != nil {
		return s, diag.Wrap(err, diag.Internal, "this program cannot find itself")
	}
	s.Program = path
	// A database's URL may hold a password, so that has to come from the agent's own settings.
	if cmd.Flags().Changed("store") && !postgres.IsURL(a.store) {
		s.Store, _ = filepath.Abs(a.store) // it fails only with no working folder
	}
	return s, nil
}

// forAgents takes a step for the agents that are named, or else for all of them or
// those that are found. A failure in one does not keep it from the others.
func (a *app) forAgents(names []string, all bool, step installStep) (failure error) {
	var reports []installation
	for _, agent := range install.Agents {
		folder, _ := filepath.Abs(agent.Folder(a.home()))
		if agent.Folder(a.home()) == "" {
			return diag.New(diag.InvalidOption, "there is no home folder").WithHint("Set HOME.")
		}
		if !slices.Contains(names, agent.Name) && (len(names) > 0 || !all && !isPresent(agent, folder)) {
			continue
		}
		report := installation{Agent: agent.Name, title: agent.Title}
		if err := step(agent, folder, &report); err != nil {
			report.State, failure = "failed ("+string(diag.CodeOf(err))+")", cmp.Or(failure, err)
		}
		reports = append(reports, report)
	}
	if len(reports) == 0 {
		return diag.New(diag.InvalidOption, "no agent was found").WithHint("Name one of %s to install for it all the same.", list(agentNames()...))
	}
	return a.printInstallations(reports, failure)
}

func isPresent(agent install.Agent, folder string) bool {
	_, noFolder := os.Stat(folder)
	_, noCommand := exec.LookPath(agent.Name)
	return noFolder == nil || noCommand == nil
}

func installStepWith(s install.Settings) installStep {
	return func(agent install.Agent, folder string, report *installation) error {
		changes, err := agent.Install(folder, s)
		if err != nil {
			return err
		}
		report.State = "already installed"
		if agent.TakesModel {
			report.Model = s.Model
		}
		if len(changes) > 0 {
			report.State, report.Notes = "installed", []string{agent.Effect, agent.Next}
		}
		return report.apply(changes)
	}
}

func uninstallStep(agent install.Agent, folder string, report *installation) error {
	changes, err := agent.Uninstall(folder)
	if report.State = "not installed"; len(changes) > 0 {
		report.State = "uninstalled"
	}
	return cmp.Or(err, report.apply(changes))
}

func checkStep(s install.Settings) installStep {
	return func(agent install.Agent, folder string, report *installation) error {
		present, err := agent.Uninstall(folder)
		if report.State = "not installed"; len(present) == 0 {
			return err
		}
		installed := agent.Installed(folder)
		s.Model, s.Store = installed.Model, installed.Store
		report.State, report.Model = "installed", installed.Model
		for _, change := range present {
			report.Notes = append(report.Notes, change.Path)
		}
		stale, err := agent.Install(folder, s)
		if len(stale) > 0 {
			report.State = "outdated"
			report.Notes = append(report.Notes, "It is not as this compactx would write it. Run `"+agent.Command(s)+"` again.")
		}
		return err
	}
}

func (r *installation) apply(changes []install.Change) error {
	for _, change := range changes {
		if err := change.Apply(); err != nil {
			return err
		}
		r.Changes = append(r.Changes, change)
	}
	return nil
}

func (a *app) printInstallations(reports []installation, failure error) error {
	if a.json {
		return a.printOutcome(struct {
			Agents        []installation `json:"agents"`
			failureReport `json:",inline"`
		}{reports, describeFailure(failure)}, failure)
	}
	t := newTable(a.stdout)
	for _, r := range reports {
		if r.Model != "" {
			r.State += ", with notes by " + r.Model
		}
		t.row(r.title + ": " + r.State)
		for _, change := range r.Changes {
			t.row("  " + string(change.Action) + " " + change.Path)
		}
		for _, note := range r.Notes {
			t.row("  " + note)
		}
	}
	return cmp.Or(failure, t.flush())
}
