package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

func init() {
	const window = 100_000
	configure := func(b box, window int) {
		b.write("home/.pi/agent/models.json", fmt.Appendf(nil, `{"providers":{"mock":{"baseUrl":"http://127.0.0.1:8099/v1",
			"api":"openai-completions","apiKey":"dummy","models":[{"id":"mock-1","reasoning":true,"contextWindow":%d,"maxTokens":16000}]}}}`, window))
	}
	agents = append(agents, agent{
		name: "pi", protocol: mockprovider.OpenAI, window: window, newer: "PI=pi-next",
		grow: func(b box) request {
			configure(b, 10*window)
			requests := b.boxed("node", b.rig("agents/drive.mjs"), "pi", "-", "grow:32")
			return requests[len(requests)-1]
		},
		resume: func(b box, s session, steps ...string) []request {
			configure(b, window)
			return b.boxed(append([]string{fmt.Sprint("WINDOW=", window), "node", b.rig("agents/drive.mjs"), "pi", s.path}, steps...)...)
		},

		corpus:  "sessions/pi/*.jsonl",
		install: func(b box, path string) string { return b.write(filepath.Base(path), b.read(path)) },
		sends: func(b box, path string) view {
			configure(b, 100*window)
			b.run("/usr/bin/env", "KEEP="+b.dir, b.rig("agents/resume-pi.sh"), path)
			b.check(os.Remove(b.path("session.jsonl")))
			messages := b.records("req.jsonl")[0].Get("body", "messages")
			return view{allText(messages), length(messages) - 2} // the system prompt and the probe
		},
	})
}

func TestPiSendsNoSignedThinkingAfterACheckpoint(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	b := newBox(t)
	drive := func(session, step string) []byte {
		requests := b.boxed("XARGS=--provider mocka --model mock-a", "node", b.rig("agents/drive.mjs"), "pi", session, step)
		return requests[len(requests)-1].body.Raw()
	}
	signed := func(body []byte) bool { return strings.Contains(string(body), `"signature"`) }
	if !signed(drive("-", "grow:3")) {
		t.Fatal("the session has no signed thinking")
	}
	path := b.compactx("sessions").Get("sessions").First().Get("path").Text()
	b.compactx("compact", path, "--in-place", "--closed", "--target-window", "200000", "--keep-tokens", "14000")
	shown, body := b.compactx("show", path), drive(path, "PROBE")
	expectSent(t, shown, view{allText(b.parse(body)), -1})
	if err := mockprovider.Accept(mockprovider.Anthropic, body, 0); err != nil || signed(body) || !strings.Contains(string(body), `"tool_use"`) {
		t.Errorf("the tail has no calls, still has its thinking, or is refused: %v", err)
	}
}
