package jsontree

import "github.com/go-json-experiment/json/jsontext"

// AppendString appends text as a JSON string, with no escape that JSON does
// not require. Bytes that are not UTF-8 become U+FFFD.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // it fails only to say that it wrote U+FFFD
	return dst
}

// AppendCompact appends the JSON value raw without white space, needless
// escapes or lone surrogates.
func AppendCompact(dst, raw []byte) ([]byte, error) {
	return jsontext.AppendFormat(dst, raw, lenient)
}

// AppendCompact appends v as the function of that name does.
func (v Value) AppendCompact(dst []byte) []byte {
	dst, _ = AppendCompact(dst, v.Raw()) // what was parsed is valid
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
