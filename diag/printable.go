package diag

import (
	"strings"
	"unicode"
)

// Printable makes untrusted text safe for a terminal. Control characters other
// than line feed and tab, direction overrides and invalid bytes become U+FFFD.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}
