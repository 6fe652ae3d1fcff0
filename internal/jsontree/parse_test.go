package jsontree

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/diag"
)

// tokens returns the tokens of valid JSON, as the library reads them.
func tokens(data []byte) (all []string) {
	d := jsontext.NewDecoder(bytes.NewReader(data), lenient)
	for token, err := d.ReadToken(); err == nil; token, err = d.ReadToken() {
		all = append(all, token.String())
	}
	return all
}

// walk returns the tokens of v, as its methods give them.
func walk(t *testing.T, v Value) (all []string) {
	switch {
	case v.IsObject():
		last := map[string]Value{}
		for name, member := range v.Members() {
			all = append(append(all, name.Text()), walk(t, member)...)
			last[name.Text()] = member
		}
		for name, member := range last {
			if utf8.Valid(v.Raw()) && v.Get(name) != member {
				t.Errorf("member %q is not the last of its name", name)
			}
		}
		return slices.Concat([]string{"{"}, all, []string{"}"})
	case v.IsArray():
		for item := range v.Items() {
			all = append(all, walk(t, item)...)
		}
		return slices.Concat([]string{"["}, all, []string{"]"})
	case v.IsString():
		return []string{v.Text()}
	}
	return []string{string(v.Raw())}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		` {"a" : [1, -2.5e3, {}, [], null], "\u0061":true, "b":{"c":"\ud800\n"}} `,
		"[\"\xff\", \"é\"]", `{"a":1,}`, `1 2`, `{"a":"cut`, "", strings.Repeat("[", MaxDepth+1),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := Parse(data)
		if diag.CodeOf(err) == diag.InputTooDeep {
			return
		}
		if valid := jsontext.Value(data).IsValid(lenient); valid != (err == nil) || !valid && diag.CodeOf(err).Class() != diag.ClassInput {
			t.Fatalf("valid is %t, and the error is %v", valid, err)
		}
		if err != nil {
			return
		}
		if got, want := walk(t, v), tokens(data); !slices.Equal(got, want) {
			t.Fatalf("\n got %q\nwant %q", got, want)
		}

		items := slices.Collect(v.Items())
		if len(items) == 0 {
			return
		}
		gone := len(data) % len(items)
		spliced, err := Parse(Splice(data, items, func(i int) []byte {
			if i == gone {
				return nil
			}
			return items[i].Raw()
		}))
		same := func(a, b Value) bool { return bytes.Equal(a.Raw(), b.Raw()) }
		if err != nil || !slices.EqualFunc(slices.Collect(spliced.Items()), slices.Delete(items, gone, gone+1), same) {
			t.Fatalf("without item %d: %s, %v", gone, spliced.Raw(), err)
		}
	})
}

func TestValuesOfAnArenaLiveSideBySide(t *testing.T) {
	var arena Arena
	for range 2 {
		arena.Reset(1000) // which the longer texts outgrow
		var values []Value
		for i := range 100 {
			v, _ := arena.ParseWithin([]byte(`{"a":[`+strings.Repeat(`"x",`, i)+`{}]}`), nil)
			values = append(values, v)
		}
		for _, v := range values {
			if !slices.Equal(walk(t, v), tokens(v.Raw())) || v.Count() < 4 {
				t.Fatalf("%s reads as %v", v.Raw(), walk(t, v))
			}
		}
	}
}
