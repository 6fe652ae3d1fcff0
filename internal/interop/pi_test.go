package interop

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/compactx/compactx/internal/mockprovider"
)

func init() {
	const window = 100_000
	configure := func(b box, window int) {
		b.write("home/.pi/agent/models.json", fmt.Appendf(nil, `{"providers":{"mock":{"baseUrl":"http://127.0.0.1:8099/v1",
			"api":"openai-completions","apiKey":"dummy","models":[{"id":"mock-1","reasoning":true,"contextWindow":%d,"maxTokens":16000}]}}}`, window))
	}
	agents = append(agents, agent{
		name: "pi", protocol: mockprovider.OpenAI, window: window,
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
