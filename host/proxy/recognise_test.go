package proxy

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/jsontree"
)

// A request is a compaction only if it bears a mark, and no longer once the chat has gone on.
func FuzzRecognise(f *testing.F) {
	for _, opening := range openings {
		f.Add([]byte(`[{"role":"user","content":[{"text":"a"},{"text":"`+opening+`"}]},{"role":"system"}]`), "")
	}
	f.Add([]byte(`[{"role":"developer","content":"`+piOpening+`"},{"role":"user","content":"a"}]`), "")
	f.Add([]byte(`["a",{"type":"compaction_trigger"}]`), "")
	f.Add([]byte(`[]`), `{"request_kind":"compaction"}`)
	f.Add([]byte(`"a"`), `{"request_kind":"turn","about":"compaction"}`)
	f.Fuzz(func(t *testing.T, messages []byte, metadata string) {
		list, err := jsontree.Parse(messages)
		if err != nil {
			return
		}
		whose := func(header http.Header, messages []byte) agent {
			v, _ := jsontree.Parse(slices.Concat([]byte(`{"messages":`), messages, []byte(`}`)))
			return recognise(header, body{Value: v, items: itemsOf(v)})
		}
		header := http.Header{codexHeader: {metadata}}
		agent := whose(header, list.Raw())
		holds := func(mark string) bool { return mark != "" && strings.Contains(string(messages)+metadata, mark) }
		// JSON may escape any letter of an item's type.
		if agent != "" && !holds(openings[agent]) && !holds(piOpening) && !holds("compaction") && !holds(`\u`) {
			t.Errorf("it is taken for %s's", agent)
		}
		if header.Set(Header, Compact); whose(header, list.Raw()) == "" {
			t.Error("opting in is ignored")
		}
		if items, isList := bytes.CutSuffix(list.Raw(), []byte("]")); isList {
			chat := slices.Concat(items, []byte(`,{"role":"assistant","content":"Done."},{"role":"user","content":"Go on."}]`))
			if agent := whose(nil, chat); agent != "" {
				t.Errorf("later chat is taken for %s's", agent)
			}
		}
	})
}
