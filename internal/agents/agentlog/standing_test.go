package agentlog

import (
	"testing"

	"github.com/compactx/compactx/history"
)

func TestClassify(t *testing.T) {
	for words, want := range map[string]history.Refusal{
		"invalid_request Prompt is too long": history.TooLong,
		"context_window_exceeded":            history.TooLong,
		"429 Request too large for gpt in organization o on tokens per min (TPM): Limit 30000, Requested 41000": history.OverRate,
		"413 request_too_large": history.TooLarge,
		"400 messages.3.content.0.tool_result.content.0.image.source.base64: exceeds 5 MB":      history.RefusedImage,
		"invalid_request The PDF file was not valid.":                                           history.RefusedAttachment,
		"400 Invalid `signature` in `thinking` block":                                           history.RefusedReasoning,
		"404 invalid_request_error Item with id 'rs_1' not found.":                              history.RefusedReasoning,
		"400 `tool_use` ids were found without `tool_result` blocks immediately after: toolu_1": history.Unpaired,
		"400 unexpected `tool_use_id` found in `tool_result` blocks: toolu_1":                   history.Unpaired,
		"invalid_request_error No tool call found for function call output with call_id c1.":    history.Unpaired,
		"400 messages.1.content.0.tool_use.id: String should match pattern '^[a-z]+$'":          history.BadID,
		"invalid_request_error Invalid 'input[5].call_id': string too long.":                    history.BadID,
		"400 text content blocks must be non-empty":                                             history.Unexplained,

		"400 invalid_request_error Your credit balance is too low": "",
		"400 tools.12.custom.input_schema: JSON schema is invalid": "",
		"400 The model is not supported with this account":         "",
		"529 Overloaded":       "",
		"Request was aborted.": "",
	} {
		if got := Classify(words); got != want {
			t.Errorf("%s: got %q, want %q", words, got, want)
		}
	}
}

func TestAStandingTellsTheWindowAndWhyASessionIsStuck(t *testing.T) {
	var s Standing
	expect := func(after string, window int, stuck history.Refusal) {
		t.Helper()
		h := history.History{Window: 1_000_000}
		if s.Describe(&h, nil); h.Window != window || h.Stuck != stuck {
			t.Errorf("after %s: a window of %d, and stuck as %q", after, h.Window, h.Stuck)
		}
	}
	s.Answered(Usage{199_000, 100}, 1000)
	s.Failed("Request too large for m on tokens per min: Limit 30000", 1200)
	expect("a limit on rate", 1_000_000, history.OverRate)
	s.Answered(Usage{199_000, 100}, 1000)
	s.Failed("Prompt is too long", 1400)
	s.Failed("529 Overloaded", 1500)
	expect("a refusal with no limit", 199_200, history.TooLong)
	s.Rewritten(1600)
	expect("a compaction", 199_200, "")
	s.Answered(Usage{300_000, 100}, 1700)
	expect("a larger request", 1_000_000, "")
	s.Failed("prompt is too long: 500000 tokens > 400000 maximum", 1800)
	expect("a named limit", 400_000, history.TooLong)
	s.Uses("another")
	s.Failed("400 no", 1900)
	expect("one unexplained refusal", 1_000_000, "")
	s.Failed("400 no", 2000)
	expect("a second", 1_000_000, history.Unexplained)
}
