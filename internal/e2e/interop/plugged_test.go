package interop

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

// A plugged agent is one that compactx is installed into. It talks to the front.
type plugged struct {
	name, label string
	protocol    string
	recall      string // the tool, as its model calls it
	model       string // that it can call for notes, if it can call any
	perTurn     int    // the tokens that a large turn adds
	variables   []string
}

var pluggedAgents = []plugged{
	{"claude", "claude", mockprovider.Anthropic, "mcp__compactx__recall", "haiku", 10_000, nil},
	{"pi", "pi 0.73", mockprovider.OpenAI, "recall", "", 9700, nil},
	{"pi", "pi 1.11", mockprovider.Anthropic, "recall", "mock-1", 9700, []string{"PI=pi-next", "XARGS=--provider mocka --model mock-a"}},
	{"dsh", "dsh", mockprovider.OpenAI, "recall", "deepseek-v4-flash", 4800, nil},
}

// A bench is a box with one such agent in it.
type bench struct {
	box
	plugged
	// believed is the window that pi and DSH are told of, and enforced the provider's own.
	believed, enforced int
	output             string // of the last run
	undone             bool   // so the log may have lost a checkpoint
}

func eachPlugged(t *testing.T, test func(*bench)) {
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	for _, p := range pluggedAgents {
		t.Run(p.label, func(t *testing.T) {
			t.Parallel()
			test(newBench(t, p))
		})
	}
}

func newBench(t *testing.T, p plugged) *bench {
	b := &bench{box: newBox(t), plugged: p, believed: 200_000}
	b.settings = p.variables
	b.run(b.rig("agents/box.sh"), b.dir, "true") // which writes the agents' settings
	b.replaceIn("home/.codex/config.toml", mockAddress, frontAddress)
	b.write("models.json", bytes.ReplaceAll(b.read(b.path("home/.pi/agent/models.json")), []byte(mockAddress), []byte(frontAddress)))
	return b
}

func (b box) replaceIn(name, old, replacement string) {
	b.write(name, bytes.ReplaceAll(b.read(b.path(name)), []byte(old), []byte(replacement)))
}

// turnsFor returns the step that adds so many tokens.
func (b *bench) turnsFor(tokens int) string { return fmt.Sprint("grow:", tokens/b.perTurn+1) }

// take starts the agent, on its session if it has one, and takes steps. A step with
// an equals sign in it is a setting.
func (b *bench) take(steps ...string) []request {
	b.Helper()
	self, err := os.Executable()
	b.check(err)
	isSetting := func(step string) bool { return strings.Contains(step, "=") }
	settings := []string{"LIMIT=300", notesVariable + "=" + b.path("notes.txt"), toolVariable + "=" + b.recall}
	settings = slices.Concat(settings, b.variables, slices.DeleteFunc(slices.Clone(steps), func(s string) bool { return !isSetting(s) }))
	steps = slices.DeleteFunc(slices.Clone(steps), isSetting)
	if b.name == "dsh" {
		return b.takeInDSH(append(settings, "SIDECAR="+self), steps)
	}
	b.write("home/.pi/agent/models.json", bytes.ReplaceAll(b.read(b.path("models.json")), []byte("200000"), []byte(strconv.Itoa(b.believed))))
	session := "-"
	if listed := b.compactx("sessions").Get("sessions").First(); listed.Exists() && b.name == "pi" {
		session = listed.Get("path").Text()
	} else if listed.Exists() {
		session = listed.Get("id").Text()
	}
	// pi recovers from an overflow after it has said that the turn is over, hence the sleep.
	b.output = string(b.run(b.rig("agents/box.sh"), slices.Concat(
		[]string{b.dir, fmt.Sprint("WINDOW=", b.enforced), "ANTHROPIC_BASE_URL=http://" + frontAddress},
		settings, []string{self, "node", b.rig("agents/drive.mjs"), b.name, session}, steps, []string{"sleep:0.5"})...))
	return b.requests()
}

func (b *bench) takeInDSH(settings, steps []string) (requests []request) {
	b.Helper()
	var prompts []string
	for _, step := range steps {
		count, grows := strings.CutPrefix(step, "grow:")
		turns, _ := strconv.Atoi(count)
		for i := range turns {
			prompts = append(prompts, fmt.Sprintf("[big] Read it again. MARK-U-%d", i+1))
		}
		if strings.ContainsAny(step[:1], "/[!") { // these are the rig's own
			prompts = append(prompts, step)
		} else if !grows {
			prompts = append(prompts, "[chat] "+step)
		}
	}
	script, err := json.Marshal(prompts)
	b.check(err)
	settings = append(settings, "SID=s1", "STEPS="+string(script), "DEEPSEEK_BASE_URL=http://"+frontAddress+"/v1")
	if b.enforced > 0 {
		settings = append(settings, fmt.Sprint("WINDOW=", 4*b.enforced))
	}
	if len(agentlog.Glob(b.dir, "home/.dsh/sessions/*/s1")) > 0 {
		settings = append(settings, "RESUME=1")
	}
	// Without the pruner, DSH has nothing but compaction to make room with.
	patch := b.write("model.yml", fmt.Appendf(nil, "- {id: tool-result-pruner, disabled: true}\n"+
		"- {id: llm-deepseek, config: {maxTokens: 8192, models: [{id: deepseek-v4-flash, contextWindow: %d}]}}\n", b.believed))
	b.output = string(b.run(b.rig("dsh/run.sh"), slices.Concat([]string{b.dir}, settings,
		[]string{"--", "--profile", "headless", "--patch", "../driver.yml", "--patch", patch, "x"})...))
	for _, r := range b.records("wire.jsonl") {
		if r.Get("body", "tools").Exists() { // and so is not for a title
			requests = append(requests, request{r.Get("body"), r.Get("headers", "x-deepseek-harness-compact").Exists(), r.Get("over").IsTrue()})
		}
	}
	return requests
}

// applied returns how many checkpoints the journal says that the agent applied. It
// demands that the agent's logs bear the journal out.
func (b *bench) applied() (n int) {
	b.Helper()
	for t := range b.compactx("audit").Get("transactions").Items() {
		log := b.read(t.Get("source").Text())
		if b.name == "dsh" {
			var err error
			log, err = zstd.DecodeTo(nil, log)
			b.check(err)
		}
		said, logged := t.Get("applied_by").Is(b.name), bytes.Contains(log, []byte(t.Get("id").Text()))
		if said {
			n++
		}
		if said != logged && !t.Get("state").Is("committing") && !b.undone {
			b.Errorf("in the agent's log: %t; in the journal: %s", logged, t.Raw())
		}
	}
	b.compactx("audit", "--verify")
	return n
}

// expectCarriedOn demands that the agent asked for no summary, and that its last
// request has one checkpoint, keeps the provider's rules and was served.
func (b *bench) expectCarriedOn(requests []request) string {
	b.Helper()
	if slices.ContainsFunc(requests, func(r request) bool { return r.compaction }) {
		b.Fatalf("the agent asked for a summary of its own\n%.3000s", b.output)
	}
	last := lastOf(requests)
	text := allText(last.body)
	if n := strings.Count(text, `<checkpoint by="compactx"`); n != 1 || last.overflowed {
		b.Fatalf("the last request has %d checkpoints; refused: %t\n%.3000s", n, last.overflowed, b.output)
	}
	b.check(mockprovider.Accept(b.protocol, last.body.Raw(), 0))
	return text
}
