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
	var touched []toolcall.File
	for _, m := range span {
		for _, part := range m.Parts {
			switch {
			case part.Kind == history.Checkpoint:
				earlier := Parse(part.Text)
				pins.Words = append(pins.Words, earlier.Words...)
				for use, paths := range earlier.Files {
					for _, path := range paths {
						touched = append(touched, toolcall.File{Path: path, Use: toolcall.Use(use)})
					}
				}
				pins.WordsGone += earlier.WordsGone
				pins.FilesGone += earlier.FilesGone
			case part.Kind == history.Text && m.Role == history.User && strings.TrimSpace(part.Text) != "":
				pins.Words = append(pins.Words, Words{Text: part.Text})
			}
		}
	}
	for _, exchange := range toolcall.Exchanges(span) {
		action := toolcall.Parse(exchange.Call)
		for _, file := range action.Files {
			// A script may write and then fail. Otherwise a call that did not
			// succeed has only named the file.
			wroteAnyway := action.Command != "" && file.Use == toolcall.Changed
			if exchange.Result.Kind == "" || exchange.Result.Failed && !wroteAnyway {
				file.Use = toolcall.Read
			}
			touched = append(touched, file)
		}
	}
	pins.Files = ledger(touched)
	return pins
}

// ledger lists each path once: under the last thing that altered it, or else as read.
func ledger(touched []toolcall.File) (lists [len(fileTags)][]string) {
	listed := map[string]bool{}
	for _, reads := range []bool{false, true} {
		for _, file := range slices.Backward(touched) {
			if (file.Use == toolcall.Read) == reads && !listed[file.Path] && file.Path != "" && len(file.Path) <= maxPathBytes {
				listed[file.Path] = true
				lists[file.Use] = append(lists[file.Use], file.Path)
			}
		}
	}
	for _, paths := range lists {
		slices.Reverse(paths)
	}
	return lists
}
