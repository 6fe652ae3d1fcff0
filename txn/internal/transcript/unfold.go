package transcript

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// unfold returns a call's JSON arguments with each string of many lines written
// out between lines of """. A file that a call writes then reads as it does in
// a result, so that either can refer to the other.
func unfold(arguments string) string {
	if strings.Count(arguments, `\n`) < runLines {
		return arguments
	}
	var out strings.Builder
	copied := 0
	decoder := jsontext.NewDecoder(strings.NewReader(arguments), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for {
		if decoder.PeekKind() != '"' {
			if _, err := decoder.ReadToken(); err != nil {
				return out.String() + arguments[copied:] // at the end, or where it stops being JSON
			}
			continue
		}
		quoted, err := decoder.ReadValue()
		if err != nil {
			return out.String() + arguments[copied:]
		}
		text, _ := jsontext.AppendUnquote(nil, quoted) // it mends what is not UTF-8
		if end := int(decoder.InputOffset()); strings.Count(string(text), "\n") >= runLines {
			out.WriteString(arguments[copied:end-len(quoted)] + `"""` + "\n" + string(text) + "\n" + `"""`)
			copied = end
		}
	}
}
