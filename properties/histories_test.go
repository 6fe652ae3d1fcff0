package properties_test

import (
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/properties"
)

func TestHistoriesHoldWhatRealLogsDo(t *testing.T) {
	seen := map[string]bool{}
	for seed := range 200 {
		h := properties.Histories().Example(seed)
		h.Messages = append(h.Messages, properties.Turns(h.Format).Example(seed)...)
		if h.Format != nil {
			seen[h.Format.Name()] = true
		}
		for _, unit := range h.Units() {
			seen["flawed"], seen["open"] = seen["flawed"] || unit.Flawed, seen["open"] || unit.Open
		}
		for _, m := range h.Messages {
			for _, part := range m.Parts {
				seen[string(part.Kind)] = true
				seen["bound"], seen["giant"] = seen["bound"] || part.Bound, seen["giant"] || len(part.Text) > 3000
			}
		}
	}
	for _, want := range []history.Kind{
		"openai", "responses", "anthropic", "flawed", "open", "bound", "giant", history.Checkpoint, history.Call, history.Result,
		history.Image, history.Attachment, history.Reasoning, history.SealedReasoning, history.SealedSummary,
	} {
		if !seen[string(want)] {
			t.Errorf("no history had anything %s", want)
		}
	}
}
