package adapter

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/go-json-experiment/json"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store"
)

const rule = "Never touch billing/."

// An agent plays pi and its adapter, on a log of its own.
type agent struct {
	*testing.T
	journal store.Memory
	log     string
	entries int

	ignores bool                // it does not apply a checkpoint
	model   func(c call) string // returns an answer, as JSON
}

func inAgent(t *testing.T, test func(*agent)) {
	synctest.Test(t, func(t *testing.T) {
		a := &agent{T: t, log: filepath.Join(t.TempDir(), "session.jsonl")}
		a.check(os.WriteFile(a.log, []byte(`{"type":"session","version":3,"id":"s","cwd":"/app"}`+"\n"), 0o600))
		a.say("user", rule)
		for i := range 40 {
			var report strings.Builder
			for j := range 60 {
				fmt.Fprintf(&report, "Shipment_%d_%d left the depot at dawn and was signed for. ", i, j)
			}
			a.say("assistant", report.String())
			a.say("user", "Go on.")
		}
		test(a)
	})
}

func (a *agent) check(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

func (a *agent) append(members string) {
	log, err := os.OpenFile(a.log, os.O_APPEND|os.O_WRONLY, 0)
	a.check(err)
	a.entries++
	_, err = fmt.Fprintf(log, `{"id":"e%d","parentId":"e%d",%s}`+"\n", a.entries, a.entries-1, members)
	a.check(cmp.Or(err, log.Close()))
}

func (a *agent) say(role, text string) {
	a.append(fmt.Sprintf(`"type":"message","message":{"role":%q,"content":[{"type":"text","text":%s}]}`, role, jsonl.String(text)))
}

// compact sends what the first release of the adapter sends, with more members if given.
func (a *agent) compact(leaf int, more string) (last event, err error) {
	req, err := ReadRequest(strings.NewReader(fmt.Sprintf(`{"version":1,"agent":"pi","log":%s,"records":["e%d"],"recall":"recall","window":64000%s}`,
		jsonl.String(a.log), leaf, more)))
	a.check(err)
	events, out := io.Pipe()
	go func() { out.CloseWithError(Compact(a.Context(), &a.journal, req, NewOutput(out), nil)) }()
	lines := bufio.NewScanner(events)
	for lines.Buffer(nil, 1<<24); lines.Scan(); {
		last = event{}
		a.check(json.Unmarshal(lines.Bytes(), &last))
		if c := last.Call; c != nil {
			_ = os.WriteFile(c.Answer, []byte(a.model(*c)), 0o600) // the run may be over
		}
		if c := last.Checkpoint; c != nil && !a.ignores {
			a.apply(c)
		}
	}
	return last, lines.Err()
}

func (a *agent) apply(c *handover) {
	a.append(fmt.Sprintf(`"type":"compaction","summary":%s,"firstKeptEntryId":%q,"details":{"compactx":%q}`, jsonl.String(c.Text), c.Tail[0].ID, c.ID))
}

// audit returns how each transaction stands.
func (a *agent) audit() (states []string) {
	listing, err := marker.List(context.Background(), &a.journal, marker.Filter{})
	a.check(err)
	for _, t := range listing.Transactions {
		states = append(states, strings.TrimSpace(fmt.Sprint(t.State, " ", string(t.Code), t.AppliedBy)))
	}
	return states
}

func (a *agent) expectAudit(want string) {
	a.Helper()
	if got := strings.Join(a.audit(), ", "); got != want {
		a.Errorf("the audit says %q, want %q", got, want)
	}
}

func TestTheJournalSaysAppliedOnlyOnceTheLogDoes(t *testing.T) {
	inAgent(t, func(a *agent) {
		a.ignores = true
		if _, err := a.compact(a.entries, ""); diag.CodeOf(err) != diag.CommitUnknown {
			t.Fatal(err)
		}
		a.expectAudit(string(fsm.Committing))

		late, _ := a.compact(a.entries, "")
		a.expectAudit("closed-failed source-changed, committing")
		a.apply(late.Checkpoint)

		a.ignores = false
		for range 20 {
			a.say("assistant", strings.Repeat("More was shipped. ", 300))
		}
		last, err := a.compact(a.entries, "")
		a.check(err)
		a.expectAudit("closed-failed source-changed, committed pi, committed pi")
		if text := last.Checkpoint.Text; !strings.Contains(text, rule) || !strings.Contains(text, "the tool recall ") {
			t.Errorf("the checkpoint starts: %.500s", text)
		}
	})
}

func TestALogThatIsNotWhereTheAgentIsIsNotUsed(t *testing.T) {
	inAgent(t, func(a *agent) {
		for _, leaf := range []int{a.entries + 1, a.entries - 4} {
			if last, err := a.compact(leaf, ""); diag.CodeOf(err) != diag.SourceUnreadable || last.Checkpoint != nil {
				t.Errorf("at entry %d of %d: %v", leaf, a.entries, err)
			}
		}
		a.expectAudit("")
	})
}

func TestALargeQuestionOutlastsAnAutomaticCompaction(t *testing.T) {
	inAgent(t, func(a *agent) {
		a.say("assistant", "Done.")
		a.say("user", strings.Repeat("Why is row 7 of this export wrong? ", 2000))
		question := fmt.Sprint("e", a.entries)
		last, err := a.compact(a.entries, `,"automatic":true`)
		a.check(err)
		if tail := last.Checkpoint.Tail; len(tail) != 1 || tail[0].ID != question {
			t.Errorf("the tail starts at %v, and the question is %s", tail, question)
		}
	})
}

func TestOnlyAReplyThatIsKnownToBeWholeIsTaken(t *testing.T) {
	for name, c := range map[string]struct {
		members string
		want    diag.Code
	}{
		"a stop":                 {`"stop":"stop"`, ""},
		"a count under the cap":  {`"usage":{"input":INPUT,"output":90}`, ""},
		"a count at the cap":     {`"usage":{"input":INPUT,"output":CAP}`, diag.SummaryTruncated},
		"no reason and no count": {`"usage":{"input":0,"output":0}`, diag.SummaryTruncated},
		"a cut, as DSH words it": {`"stop":"max-tokens"`, diag.SummaryTruncated},
		"a refusal of the login": {`"error":"401 {\"error\":{\"message\":\"no\"}}"`, diag.AuthFailed},
	} {
		t.Run(name, func(t *testing.T) {
			inAgent(t, func(a *agent) {
				a.model = func(asked call) string {
					counts := strings.NewReplacer("INPUT", fmt.Sprint(mockprovider.O200k(asked.System+asked.Prompt)), "CAP", fmt.Sprint(asked.MaxTokens))
					return fmt.Sprintf(`{"text":%s,%s}`, jsonl.String(mockprovider.Notes(mockprovider.Record(asked.Prompt), 8)), counts.Replace(c.members))
				}
				last, err := a.compact(a.entries, `,"summarizer":{"name":"m"}`)
				if diag.CodeOf(err) != c.want || (last.Checkpoint != nil) != (c.want == "") {
					t.Errorf("got %v, want %q", err, c.want)
				}
			})
		})
	}
}

func TestAnAdapterOfALaterVersionIsRefused(t *testing.T) {
	if _, err := ReadRequest(strings.NewReader(`{"version":2,"novel":true}`)); diag.CodeOf(err) != diag.VersionUnsupported {
		t.Error(err)
	}
}

func TestTheHookOfCodexWarnsAndCarriesOn(t *testing.T) {
	var out bytes.Buffer
	if err := Remind(t.Context(), strings.NewReader(`{"transcript_path":null}`), &out); err != nil || !strings.HasPrefix(out.String(), `{"systemMessage":"compactx could not`) {
		t.Errorf("%v: %s", err, &out)
	}
}
