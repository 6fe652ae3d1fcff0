package jsonl

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsontree"
)

func number(line Line) int { return Int(line.Get("n")) }

func ignore(Line, int) error { return nil }

func TestScanVisitsInOrderAcrossBatches(t *testing.T) {
	var text strings.Builder
	var offsets []int64
	for n := range 300 {
		offsets = append(offsets, int64(text.Len()))
		fmt.Fprintf(&text, `{"n":%d,"pad":%q}`+"\r\n\n", n, strings.Repeat("x", n%7*n%50*200+n/299*3*batchBytes))
	}
	text.WriteString(`{"n":`)
	next := 0
	end, err := Scan(t.Context(), iotest.HalfReader(strings.NewReader(text.String())), number, func(line Line, n int) error {
		if n != next || line.Number != 2*n+1 || line.Offset != offsets[n] || number(line) != n {
			return errors.Newf("record %d on line %d at %d", n, line.Number, line.Offset)
		}
		next++
		return nil
	})
	if err != nil || next != 300 || end.Size != int64(text.Len()) || !end.Unterminated || !slices.Equal(end.Skipped(), []int{601}) {
		t.Errorf("%d records, %+v, %v", next, end, err)
	}

	var picked []int
	err = Pick(t.Context(), strings.NewReader(text.String()), []int{599, 3}, number, func(_ Line, n int) error {
		picked = append(picked, n)
		return nil
	})
	if err != nil || !slices.Equal(picked, []int{1, 299}) {
		t.Errorf("picked %v, %v", picked, err)
	}
}

func TestAnUnterminatedLineThatFillsABatch(t *testing.T) {
	text := `{"pad":"` + strings.Repeat("x", batchBytes-10) + `"}`
	if end, err := Scan(t.Context(), strings.NewReader(text), number, ignore); err != nil || string(end.Next([]byte("x"))) != "\nx" {
		t.Errorf("%+v, %v", end, err)
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { return len(p), nil }

func TestScanNamesWhatStopsIt(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for want, c := range map[string]struct {
		ctx context.Context
		r   io.Reader
	}{
		"input-malformed: the input is not well formed: line 2, column 2": {t.Context(), strings.NewReader("{}\n{secret}\n")},
		"line 3: this is not a JSON object":                               {t.Context(), strings.NewReader("{}\n\n[]\n")},
		string(diag.InputTooDeep):                                         {t.Context(), strings.NewReader(strings.Repeat(`{"a":`, 600))},
		"line 1 is over 256 MiB":                                          {t.Context(), zeros{}},
		string(diag.SourceUnreadable):                                     {t.Context(), iotest.ErrReader(io.ErrClosedPipe)},
		string(diag.Cancelled):                                            {cancelled, zeros{}},
	} {
		if _, err := Scan(c.ctx, c.r, number, ignore); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestWhole(t *testing.T) {
	for text, want := range map[string]int{"3": 3, "3.0": 3, "3e1": 30, "3.5": -1, `"3"`: -1, "null": -1, "1e99": -1} {
		v, _ := jsontree.Parse([]byte(text))
		if n, ok := Whole(v); ok != (want >= 0) || ok && n != want {
			t.Errorf("%s: got %d, %t", text, n, ok)
		}
	}
}

func TestWith(t *testing.T) {
	v, _ := jsontree.Parse([]byte(`{"a":1, "b":"\ud800", "c":3}`))
	got := With(v, map[string][]byte{"a": []byte("2"), "c": nil, "d": String("new"), "e": nil})
	if want := `{"a":2,"b":"\ud800","d":"new"}`; string(got) != want {
		t.Errorf("got %s", got)
	}
}

// FuzzScan cuts a log that scans at some byte, as a crash would, and adds a record.
func FuzzScan(f *testing.F) {
	const log = "\ufeff{\"n\":-1.5e1,\"s\":\"é\\u00e9\\ud83d\\ude00\"}\r\n\n{\"a\":[true,null,{}]}\n\x00\x00\n{}"
	for cut := range uint(len(log) + 1) {
		f.Add(log, cut)
	}
	f.Add("{}\n[]\n", uint(0))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		scan := func(text string) (records []string, end End, err error) {
			end, err = Scan(t.Context(), strings.NewReader(text), number, func(line Line, _ int) error {
				if strings.Count(text[:line.Offset], "\n")+1 != line.Number {
					t.Errorf("line %d is not at byte %d", line.Number, line.Offset)
				}
				records = append(records, string(line.Raw()))
				return nil
			})
			return records, end, err
		}
		whole, end, err := scan(text)
		if err != nil {
			if diag.CodeOf(err).Class() != diag.ClassInput {
				t.Fatalf("an error of no input class: %v", err)
			}
			return
		}
		if len(end.Damaged) > 0 && text != log {
			return // the start of a damaged line may be a record
		}
		torn := text[:cut%uint(len(text)+1)]
		last := strings.TrimPrefix(torn[strings.LastIndexByte(torn, '\n')+1:], "\ufeff")
		if last = strings.TrimLeft(last, " \t\r\x00"); last != "" && last[0] != '{' {
			return // no record had begun
		}
		kept, end, err := scan(torn)
		if err != nil || end.Size != int64(len(torn)) || len(kept) > len(whole) || !slices.Equal(kept, whole[:len(kept)]) {
			t.Fatalf("%q reads as %q, %v", torn, kept, err)
		}
		const added = `{"added":1}`
		if got, _, err := scan(torn + string(end.Next([]byte(added+"\n")))); err != nil || !slices.Equal(got, append(kept, added)) {
			t.Fatalf("after %q: %q, %v", torn, got, err)
		}
	})
}
