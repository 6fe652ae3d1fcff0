package interop

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

// mcpPatch registers the server as docs/mcp.md does, and a command that calls a
// tool as DSH does for its model.
const (
	mcpPatch = `- insert:
    - id: mcp-compactx
      name: '@deepseek-ai/dsh-mcp-client'
      config: {serverName: compactx, transport: stdio, command: %q, args: [mcp, p]}
    - {id: call, name: %q}
`
	callPlugin = `export const inject = ['commands', 'tools']
export function apply(ctx) {
  ctx.commands.register({name: 'call', description: 'Call a tool', async handler({agent, rawInput, signal}) {
    const [name, json] = rawInput.trim().split(' ')
    const result = await ctx.tools.execute({callId: 'c1', name: 'mcp__compactx__' + name, arguments: JSON.parse(json), agent, signal})
    return {kind: 'success', text: result.content[0].text}
  }})
}
`
)

// tolerate is run for a program that may fail, or be killed.
func (b box) tolerate(command ...string) string {
	return string(b.run("sh", append([]string{"-c", `"$@" || true`, "sh"}, command...)...))
}

func TestDSHSubagent(t *testing.T) {
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	b := newBox(t)
	patch := b.write("mcp.yml", []byte("[]"))
	drive := func(steps string, settings ...string) string {
		return b.tolerate(slices.Concat([]string{b.rig("dsh/run.sh"), b.dir, "STEPS=" + steps}, settings,
			[]string{"--", "--profile", "headless", "--patch", "../driver.yml", "--patch", patch, "x"})...)
	}
	drive(`["[sub] Delegate.", "!sleep 2000"]`, "SID=p")
	id := b.compactx("subagents", "p").Get("children").First().Get("session_id").Text()
	log := agentlog.Glob(b.dir, "home/.dsh/sessions/*/"+id+"/session.jsonl.zstd")[0]
	compact := []string{filepath.Join(binaries, "compactx"), "subagents", "p", id, "--closed", "--keep-tokens", "1000", "--json"}
	// send has the parent wake the child, and returns what the child then sends.
	send := func() string {
		b.records("wire.jsonl")
		drive(`["[send] Ask.", "!sleep 2000"]`, "SID=p", "RESUME=1", "CHILD="+id)
		for _, r := range b.records("wire.jsonl") {
			if text := allText(r.Get("body", "messages")); strings.Contains(text, "MARK-U-1") {
				return text
			}
		}
		t.Fatal("the child was not resumed")
		return ""
	}

	drive(`["[big] MARK-U-1", "[big] MARK-U-2", "!inject MARK-P-1", "!kill"]`, "SID="+id, "RESUME=1")
	before := b.read(log)
	if report := b.tolerate(compact...); !strings.Contains(report, `"outcome":"pending-input"`) || !bytes.Equal(before, b.read(log)) {
		t.Fatalf("a child with pending input was not refused, or was changed: %s", report)
	}
	whole := send()
	if n := strings.Count(whole, "MARK-P-1"); n != 1 {
		t.Fatalf("the pending input was delivered %d times", n)
	}

	report := b.parse([]byte(b.tolerate(compact...)))
	if !report.Get("outcome").Is("compacted") || jsonl.Int(report.Get("summary_seq")) == 0 {
		t.Fatalf("%s", report.Raw())
	}
	expectSent(t, b.compactx("show", log), dshSends(b, log))
	if sent := send(); !strings.Contains(sent, report.Get("id").Text()) || len(sent) > len(whole)/2 {
		t.Errorf("the child sends %d bytes for %d, or no checkpoint", len(sent), len(whole))
	} else {
		t.Logf("the child sends %d bytes of text for %d", len(sent), len(whole))
	}

	// This DSH has no lock, so while it is the caller it can read a child and not compact it.
	b.write("mcp.yml", fmt.Appendf(nil, mcpPatch, compact[0], b.write("call.mjs", []byte(callPlugin))))
	before = b.read(log)
	said := drive(fmt.Sprintf(`["/call list_subagents {}", "/call compact_subagent {\"session_id\":\"%[1]s\"}",
		"/call recall {\"session_id\":\"%[1]s\",\"query\":\"unusual\",\"limit\":1}"]`, id), "SID=p", "RESUME=1")
	for _, want := range []string{"Read the readme", "busy-target", "nothing unusual happened"} {
		if !strings.Contains(said, want) {
			t.Errorf("no %q in:\n%.2000s", want, said)
		}
	}
	if strings.Contains(said, "--closed") || !bytes.Equal(before, b.read(log)) {
		t.Error("the child was changed under a running DSH, or its model was told how to")
	}
}
