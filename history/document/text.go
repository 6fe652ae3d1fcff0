package document

import (
	"bytes"
	"unicode/utf8"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsontree"
)

// checkText checks that data is UTF-8 text, and parts it from its byte order mark.
func checkText(data []byte) (bom, text []byte, err error) {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return nil, nil, diag.New(diag.InputMalformed, "line 1, column 1: the text is UTF-16").WithHint(saveAsUTF8)
	}
	text = bytes.TrimPrefix(data, []byte("\ufeff"))
	if len(text) > MaxBytes {
		return nil, text, nil // the parser refuses it without reading it
	}
	if i := bytes.IndexByte(text, 0); i >= 0 {
		return nil, nil, diag.New(diag.InputBinary, "%s: a zero byte", jsontree.Place(text, i))
	}
	if utf8.Valid(text) {
		return data[:len(data)-len(text)], text, nil
	}
	place := jsontree.Place(text, firstInvalid(text))
	if start := bytes.TrimSpace(text)[0]; start != '{' && start != '[' {
		return nil, nil, diag.New(diag.InputBinary, "%s: a byte that is not UTF-8", place)
	}
	return nil, nil, diag.New(diag.InputMalformed, "%s: a byte that is not UTF-8", place).WithHint(saveAsUTF8)
}

const saveAsUTF8 = "Save the file as UTF-8, then run again."

func firstInvalid(text []byte) (offset int) {
	for {
		r, size := utf8.DecodeRune(text[offset:])
		if r == utf8.RuneError && size <= 1 {
			return offset
		}
		offset += size
	}
}
