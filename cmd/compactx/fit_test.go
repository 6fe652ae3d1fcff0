package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

type fitted struct {
	State   fsm.State      `json:"state"`
	Source  string         `json:"source"`
	Code    diag.Code      `json:"code"`
	Before  int            `json:"tokens_before"`
	After   int            `json:"tokens_after"`
	History jsontext.Value `json:"history"`
}

func (s *shell) fit(status int, input string, flags ...string) (out fitted) {
	s.Helper()
	s.stdin = input
	stdout, _ := s.run(status, append([]string{"fit"}, flags...)...)
	if err := json.Unmarshal([]byte(stdout), &out); err != nil {
		s.Fatalf("%v: %.300s", err, stdout)
	}
	return out
}

func TestFitCompactsOnlyAboveItsShare(t *testing.T) {
	s := newShell(t)
	sample := s.read(s.sample)
	whole := jsontext.Value(sample)
	if err := whole.Compact(); err != nil {
		t.Fatal(err)
	}
	below := s.fit(0, "\uFEFF"+sample, "--target-window", "1000000")
	if below.State != nothingToDo || string(below.History) != string(whole) || below.Before == 0 || below.After != below.Before {
		t.Fatalf("below the share: %s, %d to %d tokens", below.State, below.Before, below.After)
	}
	window := fmt.Sprint(2 * below.Before)
	if out := s.fit(0, sample, "--target-window", window, "--above", "0.55"); out.State != nothingToDo {
		t.Errorf("just below the share: %s", out.State)
	}
	out := s.fit(0, sample, "--context-window", window, "--above", "0.45")
	if err := mockprovider.Accept(mockprovider.OpenAI, out.History, below.Before*3/4); err != nil || out.State != fsm.Committed {
		t.Fatalf("just above it: %s, %v", out.State, err)
	}
	s.expect(0, []string{"recall", out.Source, "212 rows written twice"}, "checksum mismatch")
	if again := s.fit(0, string(out.History), "--target-window", window, "--above", "0.45"); again.State != nothingToDo || again.After != out.After {
		t.Errorf("its own result: %s, at %d tokens and not %d", again.State, again.After, out.After)
	}
}

func TestFitKeepsALargeQuestionOrSaysThatItCannot(t *testing.T) {
	s := newShell(t)
	question := strings.Repeat("Why is row 7 of this export wrong? ", 2200)
	turn := `{"role":"user","content":"Go on."},{"role":"assistant","content":"` + strings.Repeat("The step ran and passed. ", 200) + `"},`
	messages := "[" + strings.Repeat(turn, 12) + `{"role":"user","content":"` + question + `"}]`
	if out := s.fit(0, messages, "--target-window", "36000"); out.State != fsm.Committed || !strings.HasSuffix(string(out.History), `"`+question+`"}]`) {
		t.Errorf("%s, ending in %s", out.State, out.History[max(0, len(out.History)-200):])
	}
	if out := s.fit(exitStatus[diag.QuestionTooLarge.Class()], messages, "--target-window", "16000"); out.Code != diag.QuestionTooLarge || out.History != nil {
		t.Errorf("with no room for it: %s", out.Code)
	}
}

func TestFitNamesWhatItCannotTake(t *testing.T) {
	s := newShell(t)
	const message = `{"role":"user","content":"Hello."}`
	for input, want := range map[string]diag.Code{"": diag.InputEmpty, "[" + message: diag.InputMalformed, message + "\n" + message + "\n": diag.InvalidOption} {
		if out := s.fit(exitStatus[want.Class()], input, "--target-window", "9000"); out.Code != want {
			t.Errorf("%q gives %s, want %s", input, out.Code, want)
		}
	}
	s.stdin = "[" + message + "]"
	s.expect(2, []string{"fit"}, `"window-unknown"`, "--target-window")
}

func TestTheExamplesInOtherLanguagesRun(t *testing.T) {
	s := newShell(t)
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", s.dir, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	run := func(t *testing.T, program, language, name, use string) {
		_, example, _ := strings.Cut(strings.ReplaceAll(s.read("../../docs/languages.md"), "\r", ""), "```"+language+"\n")
		example, _, _ = strings.Cut(example, "```")
		cmd := exec.CommandContext(t.Context(), program, s.write(name, example+use))
		cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "COMPACTX_STORE="+s.env["COMPACTX_STORE"], "COMPACTX_CONFIG="+s.env["COMPACTX_CONFIG"],
			"PATH="+s.dir+string(os.PathListSeparator)+os.Getenv("PATH"))
		if out, err := cmd.CombinedOutput(); err != nil || !strings.EqualFold(string(out), "[true, true, false, true]\n") {
			t.Errorf("%v: %s", err, out)
		}
	}
	t.Run("Python", func(t *testing.T) {
		if _, err := exec.LookPath("python3"); err != nil {
			t.Skip("there is no python3")
		}
		run(t, "python3", "python", "host.py", `
messages = json.load(open("sample.json", encoding="utf-8"))["messages"]
small, compacted = fit(messages, 32000)
same, again = fit(small, 32000)
print([compacted, "Never touch billing/" in small[1]["content"] and len(small) < len(messages), again, same == small])
`)
	})
	t.Run("TypeScript", func(t *testing.T) { // on the rigs' Node, which is new enough to run it as it is
		run(t, filepath.Join(logtest.Outside(t, "COMPACTX_TEST_RIGS"), "node", "bin", "node"), "typescript", "host.mts", `
import { readFileSync } from "node:fs";
const { messages } = JSON.parse(readFileSync("sample.json", "utf8"));
const [small, compacted] = fit<{ content: string }>(messages, 32000);
const [same, again] = fit(small, 32000);
const kept = small[1].content.includes("Never touch billing/") && small.length < messages.length;
console.log("[" + [compacted, kept, again, JSON.stringify(same) === JSON.stringify(small)].join(", ") + "]");
`)
	})
}
