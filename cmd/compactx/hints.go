package main

import (
	"mvdan.cc/sh/v3/syntax"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/term"
)

// glossary puts the library's hints in the words of the command line.
var glossary = term.Glossary{
	term.CallBudget:    "--max-calls",
	term.CallBudgetOf:  "--max-calls",
	term.Concurrency:   "--concurrency",
	term.Tail:          "--keep-tokens",
	term.TargetWindow:  "--target-window",
	term.SummaryCap:    "--summary-tokens",
	term.TreeStrategy:  "--strategy tree",
	term.Consent:       "--visible-history",
	term.IgnoreCounts:  "--ignore-counts",
	term.Extractive:    "--provider extractive",
	term.Store:         "--store",
	term.Output:        "-o OUT",
	term.Overwrite:     "--force",
	term.SessionClosed: "--closed",

	term.Protocol:      "--provider",
	term.BaseURL:       "--base-url",
	term.APIKey:        "OPENAI_API_KEY or ANTHROPIC_API_KEY",
	term.Model:         "--model",
	term.ContextWindow: "--context-window",
	term.InputLimit:    "--max-input-tokens",
	term.OutputLimit:   "--max-output-tokens",
	term.BodyLimit:     "--max-body-bytes",
	term.IdleTimeout:   "--idle-timeout",

	term.Upstream:           "the proxy's --upstream",
	term.ListenAddress:      "--listen",
	term.MaxTakeovers:       "--max-compactions",
	term.RequestLimit:       "the proxy's --max-request-bytes",
	term.MemoryLimit:        "the proxy's --max-memory-bytes",
	term.AllowedHosts:       "the proxy's --allow-host",
	term.AllowedOrigins:     "the proxy's --allow-origin",
	term.SeparateSummarizer: "a --provider of its own",

	term.Audit:      "`compactx audit`",
	term.Verify:     "`compactx audit --verify`",
	term.Recall:     "`compactx recall`",
	term.Sessions:   "`compactx sessions --json`",
	term.CompactLog: "`compactx compact SESSION-ID --in-place`",
	term.Install:    "`compactx install AGENT`",
	term.Manual:     "`compactx help`",
}

// offerPolicy adds, to a failure that consent would cure, the command that gives
// a stored session standing consent.
func offerPolicy(err error, session string) error {
	code := diag.CodeOf(err)
	word, unquotable := syntax.Quote(session, syntax.LangPOSIX)
	if code != diag.ReplayScopeMismatch && code != diag.ConsentRequired || unquotable != nil {
		return err
	}
	offer := *diag.Of(err)
	return offer.WithHint("%s To allow that from now on, run: compactx policy %s on --accept-loss", offer.Hint, word)
}
