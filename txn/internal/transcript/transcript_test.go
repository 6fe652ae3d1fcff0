package transcript

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/seeded"
)

// expand reads a transcript of results back, with no knowledge but its notation.
func expand(t *rapid.T, text string) (results []string, references int) {
	var lines [][]string // of each result so far
	for line := range strings.Lines(text) {
		var from, to, number int
		last := len(lines) - 1
		if n, _ := fmt.Sscanf(line, "[[same as lines %d-%d of result %d]]", &from, &to, &number); n == 3 {
			lines[last] = append(lines[last], lines[number-1][from-1:to]...)
			references++
		} else if strings.HasPrefix(line, "[[") {
			if want := fmt.Sprintf("[[result %d", len(lines)+1); !strings.HasPrefix(line, want) {
				t.Fatalf("the label %q is not %s", line, want)
			}
			lines = append(lines, nil)
		} else if strings.HasPrefix(strings.TrimLeft(line, `\ `), "[[") {
			lines[last] = append(lines[last], line[1:])
		} else {
			lines[last] = append(lines[last], line)
		}
	}
	for _, result := range lines {
		results = append(results, strings.TrimSuffix(strings.Join(result, ""), "\n"))
	}
	return results, references
}

func TestReferencesExpandToTheOriginal(t *testing.T) {
	line := rapid.SampledFrom([]string{
		"func main() { fmt.Println(\"a line long enough to count\") }\n", "\treturn errors.New(\"another line of a file\")\n",
		"\n", "}\r\n", "no line feed", "[[result 1]]\n", "  [[user]]\n", "\\[[same as lines 1-5 of result 1]]\n", "世界 🌍\n",
	})
	references := 0
	seeded.Rapid(t, 300)
	rapid.Check(t, func(t *rapid.T) {
		blocks := rapid.SliceOfN(rapid.SliceOfN(line, 1, 14), 1, 4).Draw(t, "blocks")
		var messages []history.Message
		for _, chosen := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(blocks), 1, 4), 1, 8).Draw(t, "results") {
			text := strings.Join(slices.Concat(chosen...), "")
			messages = append(messages, history.Message{Role: history.Tool, Parts: []history.Part{{Kind: history.Result, CallID: "call_0", Text: text}}})
		}
		// A call sees part of the history, and may start in the middle of a result.
		r := Messages(rapid.IntRange(0, len(messages)-1).Draw(t, "first"), len(messages))
		r.From.Byte = rapid.IntRange(0, len(messages[r.From.Message].Parts[0].Text)-1).Draw(t, "byte")
		measured := Measure(messages, false)

		var out strings.Builder
		written, weighed := NewWriter(measured, Options{References: true}, &out), NewWriter(measured, Options{References: true}, nil)
		written.Write(r)
		weighed.Write(r)
		got, n := expand(t, out.String())
		references += n
		if !slices.EqualFunc(got, measured.Slice(r), func(text string, m history.Message) bool { return text == m.Parts[0].Text }) {
			t.Fatalf("expands to %q:\n%s", got, out.String())
		}
		if written.Size != weighed.Size {
			t.Fatalf("weighed %+v, but wrote %+v", weighed.Size, written.Size)
		}
	})
	if references == 0 {
		t.Error("no transcript had a reference")
	}
}

func TestLabelAfterAnyLineBreakIsEscaped(t *testing.T) {
	if got, want := Escape("a\r[[user]]\u2028 [[user]] m[[0]]"), "a\r\\[[user]]\u2028\\ [[user]] m[[0]]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFileThatACallWroteIsNotSentAgainWhenRead(t *testing.T) {
	file := strings.Repeat("\tfmt.Println(\"a line of the file, long enough to count\")\n", 4) + "}\n\n"
	var out strings.Builder
	NewWriter(Measure([]history.Message{
		{Role: history.Assistant, Parts: []history.Part{{Kind: history.Call, Name: "write", Text: fmt.Sprintf(`{"path":"a.go","content":%q}`, file)}}},
		{Role: history.Tool, Parts: []history.Part{{Kind: history.Result, Text: file}}},
	}, false), Options{References: true}, &out).Write(Messages(0, 2))
	want := "[[call 1: write]]\n" + `{"path":"a.go","content":"""` + "\n" + file + "\n" + `"""}` + "\n[[result 1]]\n[[same as lines 2-7 of call 1]]\n\n"
	if out.String() != want {
		t.Errorf("got:\n%s", out.String())
	}
}

func FuzzUnfoldLosesNothing(f *testing.F) {
	f.Add(`{"a":"1\n2\n3\n4\n5\nsix", "b":["seven"]}`)
	f.Add(`{"a":"1\n2\n3\n4\n5\n","cut":"sho`)
	f.Fuzz(func(t *testing.T, arguments string) {
		// With no escape but line feeds, unfolding changes only those and the quotes.
		plain := strings.NewReplacer(`\n`, "", "\n", "", `"`, "").Replace
		if got := unfold(arguments); utf8.ValidString(arguments) && !strings.Contains(plain(arguments), `\`) && plain(got) != plain(arguments) {
			t.Errorf("%q became %q", arguments, got)
		}
	})
}
