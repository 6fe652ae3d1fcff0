package interop

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

const dshWindow = 64_000

func init() {
	agents = append(agents, agent{
		name: "dsh", protocol: mockprovider.OpenAI, window: dshWindow,
		grow: func(b box) request {
			requests := b.dsh(100*dshWindow, []string{"SID=s1"}, "grow:42")
			return requests[len(requests)-1]
		},
		resume: func(b box, s session, steps ...string) []request {
			return b.dsh(dshWindow, []string{"SID=" + s.id, "RESUME=1"}, steps...)
		},

		corpus:  "sessions/dsh/*/*/session.jsonl.zstd",
		install: func(b box, path string) string { return b.write("session.jsonl.zstd", b.read(path)) },
		sends:   dshSends,
	})
}

// dsh runs DSH with a model of the given window.
func (b box) dsh(window int, settings []string, steps ...string) (requests []request) {
	b.Helper()
	var prompts []string
	for _, step := range steps {
		count, grows := strings.CutPrefix(step, "grow:")
		turns, _ := strconv.Atoi(count)
		for i := range turns {
			prompts = append(prompts, fmt.Sprintf("[big] Read it again. MARK-U-%d", i+1))
		}
		if !grows && step[0] != '/' {
			step = "[chat] " + step
		}
		if !grows {
			prompts = append(prompts, step)
		}
	}
	script, err := json.Marshal(prompts)
	b.check(err)
	model := b.write("model.yml", fmt.Appendf(nil, "- id: llm-deepseek\n  config:\n    maxTokens: 8192\n"+
		"    models:\n      - id: deepseek-v4-flash\n        contextWindow: %d\n", window))
	args := append([]string{b.dir, "STEPS=" + string(script), fmt.Sprint("WINDOW=", 4*window)}, settings...)
	b.run(b.rig("dsh/run.sh"), append(args, "--", "--profile", "headless", "--patch", "../driver.yml", "--patch", model, "x")...)
	for _, r := range b.records("wire.jsonl") {
		if r.Get("body", "tools").Exists() { // and so is not for a title
			requests = append(requests, request{r.Get("body"), r.Get("headers", "x-deepseek-harness-compact").Exists(), r.Get("over").IsTrue()})
		}
	}
	return requests
}

// dshSends loads a log with DSH's own packages and all of their checks.
func dshSends(b box, path string) view {
	b.Helper()
	loaded := b.parse(b.run(b.rig("node/bin/node"), b.rig("dsh/oracle.mjs"), path))
	if displayed, tokens := jsonl.Int(loaded.Get("uiMessageTokens")), jsonl.Int(loaded.Get("surfaceTokens")); displayed != tokens {
		b.Errorf("DSH would display %d tokens for %d", displayed, tokens)
	}
	return view{allText(loaded.Get("messages")), length(loaded.Get("messages"))}
}

// The cuts leave a turn open, with calls that have not started and calls that have.
func TestDSHLoadsACrashedLogOnceCompacted(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	b := newBox(t)
	b.dsh(dshWindow, []string{"SID=s1"}, "grow:2")
	framed := b.read(agentlog.Glob(b.dir, "home/.dsh/sessions/*/s1/session.jsonl.zstd")[0])
	decoder, err := zstd.NewReader(bytes.NewReader(framed))
	b.check(err)
	defer decoder.Close()
	plain, err := io.ReadAll(decoder)
	b.check(err)

	crashes := [][]byte{framed[:len(framed)-2], framed[:len(framed)-300]}
	for _, kind := range []string{"tool/call", "tool/result", "step/end"} {
		crashes = append(crashes, plain[:bytes.LastIndex(plain, []byte(`{"type":"`+kind))+20])
	}
	for i, data := range crashes {
		path := b.write(fmt.Sprint("crash", i), data)
		if shown, sent := length(b.compactx("show", path).Get("messages")), dshSends(b, path).messages; shown != sent {
			t.Errorf("crash %d: %d messages are shown and %d are sent", i, shown, sent)
		}
		if compactTwice(b, path, func() { expectSent(t, b.compactx("show", path), dshSends(b, path)) }) == 0 {
			t.Errorf("crash %d was not compacted", i)
		}
	}
}
