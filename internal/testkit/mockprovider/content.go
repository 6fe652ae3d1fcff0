package mockprovider

import (
	"bytes"
	"encoding/base64"
	"image/png"
	"regexp"
	"strings"

	"github.com/compactx/compactx/internal/jsontree"
)

// Foreign is encrypted content that another account's key sealed.
const Foreign = "bW9jay1mb3JlaWdu"

const maxImageSide, maxCallID = 8000, 64

var toolUseID = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

// checkContent finds, at any depth, what providers refuse wherever it stands. An
// image or a document that it cannot decode is taken on trust.
func checkContent(v jsontree.Value) *Refusal {
	switch kind := v.Get("type"); {
	case kind.Is("image"), kind.Is("image_url"), kind.Is("input_image"):
		size, _ := png.DecodeConfig(bytes.NewReader(decoded(v.Get("source", "data").Or(v.Get("image_url", "url")).Or(v.Get("image_url")))))
		if max(size.Width, size.Height) > maxImageSide {
			return invalid("At least one of the image dimensions exceed max allowed size: %d pixels", maxImageSide)
		}
	case kind.Is("document"), kind.Is("input_file"):
		if bytes.Contains(decoded(v.Get("source", "data").Or(v.Get("file_data"))), []byte("/Encrypt")) {
			return invalid("The PDF specified is password protected.")
		}
	case v.Get("encrypted_content").Is(Foreign):
		return invalid("The encrypted content for item %s could not be verified.", v.Get("id").Text())
	case kind.Is("tool_use") && !toolUseID.MatchString(v.Get("id").Text()):
		return invalid("tool_use.id: String should match pattern '%s'", toolUseID)
	case len(v.Get("call_id").Or(v.Get("tool_call_id")).Text()) > maxCallID:
		return invalid("Invalid 'call_id': string too long. Expected a string with maximum length %d.", maxCallID)
	}
	for _, name := range [...]string{"messages", "input", "content", "output"} {
		for inner := range v.Get(name).Items() {
			if r := checkContent(inner); r != nil {
				return r
			}
		}
	}
	return nil
}

// decoded returns the bytes of base64, which may be in a data URL.
func decoded(v jsontree.Value) []byte {
	text := v.Text()
	data, _ := base64.StdEncoding.DecodeString(text[strings.IndexByte(text, ',')+1:])
	return data
}
