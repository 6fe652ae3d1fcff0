package main

import (
	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/marker"
)

func (a *app) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "explain [CODE]",
		Short:             "List the diagnostics and the audit's faults, or explain one",
		Example:           `  compactx explain call-limit`,
		Args:              checked(cobra.MaximumNArgs(1)),
		ValidArgsFunction: completeCodes,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 1 {
				return a.explain(diag.Code(args[0]))
			}
			entries := diag.Catalogue()
			for i := range entries {
				entries[i].Hint = glossary.Reword(entries[i].Hint)
			}
			if a.json {
				return a.printJSON(struct {
					Diagnostics []diag.Entry        `json:"diagnostics"`
					Faults      []marker.FaultEntry `json:"faults"`
				}{entries, marker.Faults()})
			}
			t := newTable(a.stdout)
			for _, entry := range entries {
				t.row(string(entry.Code), string(entry.Class), entry.Message)
			}
			for _, entry := range marker.Faults() {
				t.row(string(entry.Fault), "audit", entry.Message)
			}
			return t.flush()
		},
	}
}

func (a *app) explain(code diag.Code) error {
	for _, entry := range marker.Faults() {
		if string(entry.Fault) == string(code) {
			return a.explainFault(entry)
		}
	}
	if err := checkCode(code); err != nil {
		return err
	}
	entry := code.Entry()
	entry.Hint = glossary.Reword(entry.Hint)
	if a.json {
		return a.printJSON(entry)
	}
	t := newTable(a.stdout)
	t.row(code.Error())
	t.row("  class", string(entry.Class)+" (exit status "+number(exitStatus[entry.Class])+")")
	t.row("  hint", entry.Hint)
	return t.flush()
}

func (a *app) explainFault(entry marker.FaultEntry) error {
	if a.json {
		return a.printJSON(entry)
	}
	t := newTable(a.stdout)
	t.row(string(entry.Fault) + ": " + entry.Message)
	t.row("  found by", "`compactx audit --verify` (exit status "+number(exitStatus[diag.JournalCorrupt.Class()])+")")
	t.row("  hint", entry.Hint)
	return t.flush()
}

func checkCode(code diag.Code) error {
	if code.Known() {
		return nil
	}
	return diag.New(diag.InvalidOption, "%q is not a diagnostic's code", string(code)).WithHint("`compactx explain` lists them.")
}

func completeCodes(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var codes []cobra.Completion
	for _, entry := range diag.Catalogue() {
		codes = append(codes, cobra.CompletionWithDesc(string(entry.Code), entry.Message))
	}
	return codes, cobra.ShellCompDirectiveNoFileComp
}
