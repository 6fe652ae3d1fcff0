package main

import (
	"os"
	"strings"
	"testing"
)

func TestPurgeSparesOtherInputsOfOneOutput(t *testing.T) {
	s := newShell(t)
	out, inputs := s.path("out.json"), []string{s.path("a.json"), s.path("b.json"), s.path("c.json")}
	for i, input := range inputs { // as a script does that has one temporary name
		history := strings.ReplaceAll(s.read(s.sample), "billing", "billing"+strings.Repeat("s", i))
		if err := os.WriteFile(input, []byte(history), 0o600); err != nil {
			t.Fatal(err)
		}
		s.compact(0, input, "--target-window", "32000", "-o", out)
		s.compact(0, out, "--keep-tokens", "1", "--in-place")
		if err := os.Rename(out, input); err != nil {
			t.Fatal(err)
		}
	}
	s.expect(0, []string{"purge", "--source", inputs[1]}, "4 summaries and 2 kept originals")
	s.expect(3, []string{"recall", inputs[1], "billing"}, "original-missing")
	s.expect(0, []string{"recall", inputs[0], "billing"}, "has the query")
	s.expect(0, []string{"recall", inputs[2], "billing"}, "has the query")
	s.expect(0, []string{"purge", "--source", out}, "8 summaries and 4 kept originals")
}
