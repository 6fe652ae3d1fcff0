package interop

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

const rule = "Never touch billing/, and say “plum” when a <test> fails."

func overflowed(r request) bool { return r.overflowed }

func TestInstalledCompactAndOverflowGiveOurCheckpoint(t *testing.T) {
	t.Parallel()
	eachPlugged(t, func(b *bench) {
		b.compactx("install", b.name)
		requests := b.take(rule, b.turnsFor(70_000), "/compact", "PROBE")
		before := len(requests[len(requests)-2].body.Raw())
		if text := b.expectCarriedOn(requests); !strings.Contains(text, rule) || !strings.Contains(text, "the tool "+b.recall+" ") {
			b.Errorf("the checkpoint lacks the rule or the tool: %.600s", text[strings.Index(text, "<checkpoint"):])
		}
		if after := lastOf(requests).body.Raw(); len(after) > before*2/3 || bytes.Contains(after, []byte(`"signature"`)) {
			b.Errorf("%d bytes became %d, or signed thinking was kept", before, len(after))
		}

		running := facts(lastOf(requests).body.Raw())
		requests = b.take("PROBE")
		b.expectCarriedOn(requests)
		if restarted := facts(lastOf(requests).body.Raw()); !slices.Equal(running, restarted) {
			b.Errorf("before the restart it had %v, and after it %v", running, restarted)
		}

		b.compactx("undo", b.onlySession().path, "--closed")
		b.undone = true
		if undone := lastOf(b.take("PROBE")).body.Raw(); len(undone) < before*9/10 || bytes.Contains(undone, []byte("checkpoint by")) {
			b.Errorf("after an undo it sent %d bytes of %d, or the checkpoint", len(undone), before)
		}

		b.enforced = 80_000 // far less than the agent believes
		requests = b.take(b.turnsFor(20_000), "PROBE")
		if b.expectCarriedOn(requests); !slices.ContainsFunc(requests, overflowed) || b.applied() < 2 {
			b.Error("nothing overflowed, or that was not compacted")
		}

		b.compactx("uninstall")
		if requests = b.take(b.turnsFor(25_000), "/compact"); !slices.ContainsFunc(requests, func(r request) bool { return r.compaction }) {
			b.Error("the agent did not get its own compaction back")
		}
	})
}

func TestInstalledRuleAndResultsOutlastTenCompactions(t *testing.T) {
	t.Parallel()
	eachPlugged(t, func(b *bench) {
		b.compactx("install", b.name)
		b.believed, b.enforced = 56_000, 56_000
		steps := []string{rule}
		for runs := 0; b.applied() < 10; runs++ {
			if runs == 10 {
				b.Fatal("it has stopped compacting")
			}
			if !strings.Contains(b.expectCarriedOn(b.take(append(steps, b.turnsFor(150_000))...)), rule) {
				b.Fatalf("the rule is gone after %d compactions", b.applied())
			}
			steps = nil
		}
		wanted := "MARK-T-1a"
		if b.name == "dsh" {
			wanted = "line 150 of a long log"
		}
		b.expectRecalled(wanted)
	})
}

// expectRecalled has the model ask for words that only a replaced result of a tool has.
func (b *bench) expectRecalled(words string) {
	b.Helper()
	requests := b.take(fmt.Sprintf(`%s={"query":%q}`, argsVariable, words), callPrompt)
	if len(requests) == 0 {
		b.Fatalf("the call got no result\n%s", b.output)
	}
	text := allText(lastOf(requests).body)
	_, result, _ := strings.Cut(text, callPrompt)
	if _, hit, _ := strings.Cut(result, `"exact":true`); !strings.Contains(hit, words) {
		b.Errorf("recall gave: %.1500s\n%s", result, b.output)
	}
}

func TestInstalledSessionOfTenWindowsResumes(t *testing.T) {
	t.Parallel()
	eachPlugged(t, func(b *bench) {
		const window = 56_000
		b.believed = 100 * window
		b.take("DISABLE_AUTO_COMPACT=1", "NOBODY=1", "QUIET=1", rule, b.turnsFor(10*window))
		b.compactx("install", b.name)
		b.believed, b.enforced = window, window
		if text := b.expectCarriedOn(b.take("PROBE")); !strings.Contains(text, rule) || b.applied() == 0 {
			b.Error("the rule is gone, or the journal has nothing")
		}
	})
}

func TestInstalledModelReadsEveryFact(t *testing.T) {
	t.Parallel()
	eachPlugged(t, func(b *bench) {
		if b.model == "" {
			b.Skip("this release lets no extension call a model without holding its key")
		}
		b.compactx("install", b.name, "--model", b.model)
		planted := facts(lastOf(b.take(rule, b.turnsFor(60_000))).body.Raw())

		if requests := b.take(cutVariable+"=1", "/compact"); !lastOf(requests).compaction {
			b.Fatalf("notes that were cut off were taken\n%.3000s", b.output)
		}
		if failed := b.compactx("audit").Get("transactions").First(); !failed.Get("state").Is("closed-failed") {
			b.Fatalf("with notes that were cut off: %s", failed.Raw())
		}

		b = newBench(b.T, b.plugged)
		b.compactx("install", b.name, "--model", b.model)
		focus := "the orchard"
		if b.name == "pi" {
			focus = "" // the rig's driver cannot give it one
		}
		text := b.expectCarriedOn(b.take(rule, b.turnsFor(60_000), strings.TrimSpace("/compact "+focus), "PROBE"))
		read := b.read(b.path("notes.txt"))
		_, tail, _ := strings.Cut(text, "</checkpoint>")
		for _, fact := range planted {
			if !slices.Contains(facts(read), fact) && !slices.Contains(facts([]byte(tail)), fact) {
				b.Errorf("%s was neither read nor kept", fact)
			}
		}
		if !strings.Contains(text, "Notes on the work") || !bytes.Contains(read, []byte(focus)) || b.applied() != 1 {
			b.Errorf("the notes or the focus are missing: %.900s", text[strings.Index(text, "<checkpoint"):])
		}
	})
}

func TestAgentCompactsByItselfWhenCompactxIsGone(t *testing.T) {
	t.Parallel()
	eachPlugged(t, func(b *bench) {
		gone := b.write("compactx", b.read(filepath.Join(binaries, "compactx")))
		b.check(os.Chmod(gone, 0o700))
		b.run(gone, "install", b.name)
		b.check(os.Remove(gone))
		if requests := b.take(b.turnsFor(50_000), "/compact"); !lastOf(requests).compaction {
			b.Errorf("the agent did not compact\n%s", b.output)
		}
	})
}

// Each subagent reads more than its window has room for.
func TestInstalledSubagentGetsOurCheckpoint(t *testing.T) {
	t.Parallel()
	eachPlugged(t, func(b *bench) {
		b.compactx("install", b.name)
		long := bytes.Repeat([]byte("a line of a long log, with nothing special in it\n"), 1000)
		var requests []request
		switch b.name {
		case "claude":
			b.write("app/f1a.txt", long)
			b.write("app/f1b.txt", long)
			b.enforced = 30_000
			requests = b.take("DELEGATE", "sleep:2")
		case "dsh": // a fork starts with its parent's history
			b.believed = 64_000
			b.take(b.turnsFor(35_000))
			b.write("app/README.md", long)
			requests = b.take("[fork] Check it.", "!sleep 2000")
		default:
			b.Skip("it has no subagents")
		}
		served := slices.ContainsFunc(requests, func(r request) bool { return !r.overflowed && strings.Contains(allText(r.body), "<checkpoint by") })
		if slices.ContainsFunc(requests, func(r request) bool { return r.compaction }) || b.applied() == 0 || !served {
			b.Fatalf("the agent made a summary of its own, or none\n%s", b.output)
		}
		if source := b.compactx("audit").Get("transactions").First().Get("source").Text(); source == b.onlySession().path {
			b.Error("it was the parent that was compacted")
		}
	})
}

// trustHooks does what a person does under /hooks.
func (b *bench) trustHooks() {
	const script = `(printf '%s\n' "$@"; until grep -qs currentHash ../answers.jsonl; do sleep .1; done) | codex app-server >../answers.jsonl`
	b.boxed("sh", "-c", script, "sh", `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"test","version":"0"}}}`,
		`{"method":"initialized"}`, `{"id":2,"method":"hooks/list","params":{"cwds":[]}}`)
	const settings = "home/.codex/config.toml"
	for _, answer := range b.records("answers.jsonl") {
		if hook := answer.Get("result", "data").First().Get("hooks").First(); hook.Exists() {
			b.write(settings, fmt.Appendf(b.read(b.path(settings)), "[hooks.state.%s]\ntrusted_hash = %s\n", hook.Get("key").Raw(), hook.Get("currentHash").Raw()))
		}
	}
}

func TestCodexGetsTheUsersWordsBack(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	b := newBench(t, plugged{name: "codex", protocol: mockprovider.Responses, recall: "mcp__compactx recall", perTurn: 10_000})
	b.compactx("install", "codex")
	reminders := func(steps ...string) (int, string) {
		text := allText(lastOf(b.take(steps...)).body)
		return strings.Count(text, "<typed>"+rule+"</typed>"), text
	}
	if n, _ := reminders(rule, "grow:2", "/compact", "PROBE"); n != 0 {
		t.Error("the hook ran without the user's trust")
	}
	b.trustHooks()
	steps := slices.Repeat([]string{"grow:1", "/compact"}, 10)
	if n, text := reminders(append(steps, "PROBE")...); n != 1 || !strings.Contains(text, "the tool recall") {
		t.Errorf("the rule stands %d times in: %.3000s\n%s", n, text[max(0, len(text)-3000):], b.output)
	}
	b.expectRecalled("MARK-T-2a")
	if len(agentlog.Glob(b.dir, "home/.local/state/compactx/*")) > 0 {
		t.Error("the journal has a compaction that was Codex's")
	}
}
