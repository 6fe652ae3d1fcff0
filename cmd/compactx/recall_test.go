package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	sh "mvdan.cc/sh/v3/shell"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/recall"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/store/file"
)

var recallCommand = regexp.MustCompile("`(.*) \"WORDS\"`")

// wayBack returns the arguments of the command that a history's checkpoint offers.
func (s *shell) wayBack(name string) []string {
	s.Helper()
	shown, _ := s.run(0, "show", name)
	match := recallCommand.FindStringSubmatch(shown)
	if match == nil {
		s.Fatalf("no way back in:\n%s", shown)
	}
	words, err := sh.Fields(match[1], nil)
	if err != nil {
		s.Fatal(err)
	}
	return words[1:]
}

func TestTheCheckpointsOwnCommandFindsWhatItReplaced(t *testing.T) {
	s := newShell(t)
	name := s.write("it's $HOME; a b.json", s.read(s.sample))
	s.compact(0, name, "--context-window", "32000", "--in-place")
	command := s.wayBack(name)
	delete(s.env, "COMPACTX_STORE") // the agent's shell has none of our settings

	found, _ := s.run(0, append(command, "Seq Scan on shipments")...)
	var number, offset int
	_, rest, _ := strings.Cut(found, "the rest with ")
	if _, err := fmt.Sscanf(rest, "--message %d --offset %d", &number, &offset); err != nil {
		t.Fatalf("%v in:\n%s", err, found)
	}
	s.expect(0, append(command, "--message", strconv.Itoa(number), "--around", "1"),
		"Seq Scan on shipments", fmt.Sprintf("#%d assistant", number-1), fmt.Sprintf("#%d ", number+1))
	s.expect(0, append(command, "--message", strconv.Itoa(number), "--offset", strconv.Itoa(offset)), fmt.Sprintf("bytes %d-", offset))
	s.expect(2, append(command, "words", "--message", "3"), "invalid-option")
}

func TestRecallWorksAfterAPipe(t *testing.T) {
	s := newShell(t)
	s.stdin = s.read(s.sample)
	out, _ := s.run(0, "compact", "-", "--context-window", "32000", "-o", "-")
	wayBack := regexp.MustCompile(`recall (stream:\w+) --store`).FindStringSubmatch(out)
	if wayBack == nil {
		t.Fatalf("no way back in %.900s", out)
	}
	s.stdin = out
	for _, name := range []string{wayBack[1], s.write("saved.json", out), "-"} {
		s.expect(0, []string{"recall", name, "Seq Scan on shipments"}, "1840ms")
	}
	s.expect(0, []string{"purge", "--source", wayBack[1]}, "1 kept original")
	s.expect(3, []string{"recall", wayBack[1], "shipments"}, "original-missing")
}

func TestAnUnrelatedOutputNeedsForce(t *testing.T) {
	s := newShell(t)
	command := []string{"compact", s.sample, "--context-window", "32000", "-o", s.write("notes.txt", "mine")}
	if s.expect(2, command, "output-exists", "--force"); s.read(s.path("notes.txt")) != "mine" {
		t.Error("the file was replaced")
	}
	s.run(0, append(command, "--force")...)
	s.run(0, command...)
}

var citation = regexp.MustCompile(`\[…#(\d+)\]|(?m)^#(\d+) (?:user|assistant|ran|edited|called)`)

func TestEveryNumberThatARealCheckpointCitesCanBeRecalled(t *testing.T) {
	logs, _ := filepath.Glob(filepath.Join(logtest.Outside(t, "COMPACTX_TEST_CORPUS"), "corpus", "*.jsonl*"))
	if len(logs) == 0 {
		t.Fatal("the corpus has no logs")
	}
	for _, log := range logs {
		t.Run(filepath.Base(log), func(t *testing.T) {
			s := newShell(t)
			if source, err := file.Open(log, file.Options{}); err != nil {
				t.Fatal(err)
			} else if _, err := source.Snapshot(t.Context()); err != nil {
				t.Skip(err)
			}
			out := s.path(filepath.Base(log))
			stdout, _ := s.run(0, "compact", log, "--target-window", "100000", "--keep-tokens", "0", "-o", out, "--json")
			var result struct {
				Checkpoint string `json:"checkpoint"`
			}
			if err := json.Unmarshal([]byte(stdout), &result); err != nil {
				t.Fatal(err)
			}
			compacted, err := file.Open(out, file.Options{})
			if err != nil {
				t.Fatal(err)
			}
			var kept []int
			if err := compacted.Replaced(t.Context(), func(m history.Message) { kept = append(kept, m.Number) }); err != nil {
				t.Fatal(err)
			}
			for i, cited := range citation.FindAllStringSubmatch(result.Checkpoint, -1) {
				number, _ := strconv.Atoi(cited[1] + cited[2])
				if !slices.Contains(kept, number) {
					t.Fatalf("%q names no message that was replaced", cited[0])
				}
				if i%50 != 0 { // each fetch reads the whole log
					continue
				}
				if hits, err := recall.Fetch(t.Context(), compacted, recall.Place{Number: number}); err != nil || len(hits) != 1 || !hits[0].Exact {
					t.Fatalf("%q fetches %d messages: %v", cited[0], len(hits), err)
				}
			}
		})
	}
}

func TestTheTenthCheckpointIsAsGoodAsTheFirst(t *testing.T) {
	s := newShell(t)
	var all string
	often := s.write("often.jsonl", "")
	for round := range 10 {
		var lines string
		for i := range 20 { // three times the checkpoint's room, so that each can use all of it
			lines += fmt.Sprintf(`{"role":"user","content":"Look at part %d.%d."}`+"\n"+`{"role":"assistant","content":"Part %[1]d.%[2]d is sound. %s"}`+"\n",
				round, i, strings.Repeat("I read every line of it. ", 180))
		}
		all += lines
		s.compact(0, s.write("often.jsonl", s.read(often)+lines), "--target-window", "100000", "--keep-tokens", "0", "--in-place")
	}
	once := s.write("once.jsonl", all)
	s.compact(0, once, "--target-window", "100000", "--keep-tokens", "0", "--in-place")

	record := func(name string) string {
		_, summary, _ := strings.Cut(s.read(name), "<summary>")
		return summary
	}
	if tenth, first := record(often), record(once); tenth != first || !strings.Contains(first, "Part 9.17 is sound") || strings.Count(first, "<typed>") != 200 {
		t.Errorf("after ten:\n%.2000s\nafter one:\n%.2000s", tenth, first)
	}
}

func TestARuleFromBeforeTheAgentsOwnCompactionIsPinned(t *testing.T) {
	s := newShell(t)
	line := func(id, parent int, rest string) string {
		return fmt.Sprintf(`{"sessionId":"s","cwd":"/app","uuid":"u%d","parentUuid":%s,%s}`+"\n", id, map[bool]string{true: "null", false: fmt.Sprintf(`"u%d"`, parent)}[parent == 0], rest)
	}
	says := func(role, text string) string {
		return fmt.Sprintf(`"type":%q,"message":{"role":%[1]q,"content":[{"type":"text","text":%q}]}`, role, text)
	}
	log := s.write("claude.jsonl", line(1, 0, says("user", "Never touch the walnut table."))+line(2, 1, says("assistant", "Understood."))+
		line(3, 0, `"type":"system","subtype":"compact_boundary","logicalParentUuid":"u2"`)+
		line(4, 3, `"isCompactSummary":true,`+says("user", "This session is being continued. The user greeted us."))+
		line(5, 4, says("user", "Go on."))+line(6, 5, says("assistant", strings.Repeat("I went on with it. ", 2000)))+
		line(7, 6, says("user", "And now?"))+line(8, 7, says("assistant", "Done.")))
	s.expect(0, []string{"compact", log, "--keep-tokens", "50"}, "#1 user: <typed>Never touch the walnut table.</typed>", "#2 assistant")
}
