// Package formats lists the providers' message formats that compactx reads.
//
// To add one, write a package under history/ that implements msgjson.Format,
// and add it to the list below and to msgjson's dialects.
package formats

import (
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/aisdk"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/history/responses"
)

// All is the registry. Where two formats explain a document equally well, the
// earlier one is chosen.
var All = []history.Format{openai.Format, anthropic.Format, responses.Format, aisdk.Format}

// Named returns the format with the given name, or nil if there is none.
func Named(name string) history.Format {
	for _, format := range All {
		if format.Name() == name {
			return format
		}
	}
	return nil
}
