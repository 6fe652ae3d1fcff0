package jsontree

import "github.com/go-json-experiment/json/jsontext"

// AppendString appends text as a JSON string, with no escape that JSON does
// not require. Bytes that are not UTF-8 become U+FFFD.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // it fails only to say that it wrote U+FFFD
	return dst
}

// AppendCompact appends v without white space, needless escapes or lone surrogates.
func (v Value) AppendCompact(dst []byte) []byte {
	// A value that was parsed with these options cannot fail to be formatted.
	dst, _ = jsontext.AppendFormat(dst, v.Raw(), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return dst
}

// Splice returns text with a run of neighbouring values rewritten. What lies
// between two of them, such as a comma and an indent, stays with the second.
// A value for which rewrite returns nil is removed.
func Splice(text []byte, values []Value, rewrite func(i int) []byte) []byte {
	if len(values) == 0 {
		return text
	}
	first, _ := values[0].Span()
	out, copied := text[:first:first], first
	for i, v := range values {
		start, end := v.Span()
		if raw := rewrite(i); raw != nil {
			if len(out) > first {
				out = append(out, text[copied:start]...)
			}
			out = append(out, raw...)
		}
		copied = end
	}
	return append(out, text[copied:]...)
}
