package jsonl

import (
	"io"
	"strings"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsontree"
)

func TestHoldStopsAtTheLimits(t *testing.T) {
	line := `{"a":[` + strings.Repeat("0,", 200_000) + `"` + strings.Repeat("x", 4<<20) + `"]}` + "\n"
	v, _ := parse(new(jsontree.Arena), []byte(line))
	fitting := int(MaxHeldBytes / Line{Value: v}.Weight())
	for count, want := range map[int]diag.Code{fitting: "", fitting + 1: diag.InputOversize, MaxHeldMessages + 1: diag.InputOversize} {
		numbers, lines := make([]int, count), make([]io.Reader, fitting+1)
		for i := range lines {
			numbers[i%count], lines[i] = i%count+1, strings.NewReader(line)
		}
		err := Hold(t.Context(), io.MultiReader(lines...), numbers, func(Line) bool { return true }, func(_ Line, decoded bool) error {
			if !decoded {
				t.Error("a line was visited that was not decoded")
			}
			return nil
		})
		if diag.CodeOf(err) != want {
			t.Errorf("%d lines: %v", count, err)
		}
	}
}

func TestScanLimitsLinesAndValues(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat("\n", MaxLines+1<<20):                              "lines",
		"{}\n" + `{"a":[` + strings.Repeat("0,", 2*maxLineValues) + "0]}": "line 2: over",
	} {
		_, err := Sift(t.Context(), strings.NewReader(text), func(Line) bool { return true }, func(Line, bool) error { return nil })
		if diag.CodeOf(err) != diag.InputOversize || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
