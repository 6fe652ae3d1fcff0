package main

import (
	"strings"
	"testing"
)

func TestTheReadmeQuotesARealCheckpoint(t *testing.T) {
	s := newShell(t)
	checkpoint, report := s.run(0, "compact", s.sample, "--context-window", "32000")
	_, quoted, _ := strings.Cut(strings.ReplaceAll(s.read("../../README.md"), "\r", ""), "```text\n")
	quoted, _, found := strings.Cut(quoted, "\n```")
	if !found {
		t.Fatal("it quotes none")
	}
	rest := checkpoint + report
	for passage := range strings.SplitSeq(quoted, "\n...\n") {
		if _, rest, found = strings.Cut(rest, passage); !found {
			t.Fatalf("the output does not go on to %q:\n%s", passage, report)
		}
	}
}
