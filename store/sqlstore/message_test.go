package sqlstore

import (
	"reflect"
	"testing"

	"github.com/compactx/compactx/history"
)

func TestEveryFieldOfAMessageIsStored(t *testing.T) {
	var part history.Part
	if stored, all := len(texts(&part))+len(flags(&part))+1, reflect.TypeOf(part).NumField(); stored != all {
		t.Errorf("%d of a part's %d fields are stored", stored, all)
	}
	if all := reflect.TypeFor[history.Message]().NumField(); all != 4 {
		t.Errorf("of a message's %d fields 3 are stored, and its place gives its number", all)
	}
}

func FuzzDecodeMessage(f *testing.F) {
	f.Add([]byte{})
	f.Add(encodeMessage(history.Say(history.User, "hello")))
	f.Add(encodeMessage(history.Message{Raw: []byte("{}"), Parts: []history.Part{{Bound: true, OpaqueBytes: 9}, {URL: "\xff"}}}))
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := decodeMessage(body)
		if err != nil {
			return
		}
		if again, err := decodeMessage(encodeMessage(m)); err != nil || !reflect.DeepEqual(again, m) {
			t.Errorf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
