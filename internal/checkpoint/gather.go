package checkpoint

import (
	"slices"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/toolcall"
)

// maxPathBytes is longer than any path that a file system takes.
const maxPathBytes = 4096

// Gather returns all that a checkpoint of span could pin.
func Gather(span []history.Message) Pins {
	var pins Pins
	for _, m := range span {
		for _, part := range m.Parts {
			switch {
			case part.Kind == history.Checkpoint:
				earlier := Parse(part.Text)
				pins.Words = append(pins.Words, earlier.Words...)
				pins.Changed = append(pins.Changed, earlier.Changed...)
				pins.Read = append(pins.Read, earlier.Read...)
				pins.WordsGone += earlier.WordsGone
				pins.FilesGone += earlier.FilesGone
			case part.Kind == history.Text && m.Role == history.User && strings.TrimSpace(part.Text) != "":
				pins.Words = append(pins.Words, Words{Text: part.Text})
			}
		}
	}
	for _, exchange := range toolcall.Exchanges(span) {
		action := toolcall.Parse(exchange.Call)
		pins.Read = append(pins.Read, action.Read...)
		// A script that fails may still have written; an edit that fails has not.
		if exchange.Result.Failed && action.Command == "" {
			pins.Read = append(pins.Read, action.Changed...)
		} else {
			pins.Changed = append(pins.Changed, action.Changed...)
		}
	}
	listed := map[string]bool{}
	pins.Changed = lastOfEach(pins.Changed, listed)
	pins.Read = lastOfEach(pins.Read, listed)
	return pins
}

// lastOfEach keeps the last mention of each path that is not listed yet.
func lastOfEach(paths []string, listed map[string]bool) []string {
	var kept []string
	for _, path := range slices.Backward(paths) {
		if !listed[path] && path != "" && len(path) <= maxPathBytes {
			listed[path] = true
			kept = append(kept, path)
		}
	}
	slices.Reverse(kept)
	return kept
}
