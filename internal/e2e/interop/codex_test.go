package interop

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

func init() {
	const window = 272_000
	agents = append(agents, agent{
		name: "codex", protocol: mockprovider.Responses, window: window, newer: "CODEX_MODEL=gpt-6.2-sol",
		// The mock under-reports usage until the last turn, so that Codex does not compact.
		grow: func(b box) request { return lastOf(b.drive("codex", []string{"LOWUSAGE=82"}, "-", "grow:82")) },
		resume: func(b box, s session, steps ...string) []request {
			return b.drive("codex", []string{fmt.Sprint("WINDOW=", window)}, s.id, steps...)
		},

		corpus: "sessions/codex/*.jsonl",
		install: func(b box, path string) string {
			if strings.HasPrefix(filepath.Base(path), "fork-of-") {
				b.write("base.jsonl", b.read(strings.Replace(path, "fork-of-", "", 1)))
			}
			// Codex resumes a thread only under the provider that it recorded.
			return b.write(filepath.Base(path), bytes.ReplaceAll(b.read(path), []byte(`"model_provider_id":"openai"`), []byte(`"model_provider_id":"mock"`)))
		},
		sends: codexSends,
	})
}

func codexSends(b box, path string) view {
	b.check(os.RemoveAll(b.path("home/.codex")))
	if base, err := os.ReadFile(b.path("base.jsonl")); err == nil {
		header, _, _ := bytes.Cut(base, []byte("\n"))
		b.write("home/.codex/sessions/2027/01/01/rollout-2027-01-01T00-00-00-"+b.parse(header).Get("payload", "id").Text()+".jsonl", base)
	}
	b.run("/usr/bin/env", "KEEP="+b.dir, b.rig("agents/resume-codex.sh"), path)
	input := lastOf(b.requests()).body.Get("input")
	// It sends its instructions first, and fresh context and the probe last.
	items := slices.Collect(input.Items())
	items = items[1 : len(items)-1]
	for len(items) > 0 && strings.HasPrefix(items[len(items)-1].Get("content").First().Get("text").Text(), "<") &&
		!strings.HasPrefix(items[len(items)-1].Get("content").First().Get("text").Text(), "<checkpoint") {
		items = items[:len(items)-1]
	}
	return view{allText(input), len(items)}
}

// codexCall makes one request of Codex's server about a thread that it has resumed.
func (b box) codexCall(thread, method, params string) {
	b.Helper()
	const script = `(printf '%s\n' "$1" "$2" "$3"; sleep 2; printf '%s\n' "$4"; sleep 2) | codex app-server >../answers.jsonl`
	b.boxed("sh", "-c", script, "sh",
		`{"id":1,"method":"initialize","params":{"clientInfo":{"name":"test","version":"0"},"capabilities":{"experimentalApi":true}}}`,
		`{"method":"initialized"}`,
		fmt.Sprintf(`{"id":2,"method":"thread/resume","params":{"threadId":%q}}`, thread),
		fmt.Sprintf(`{"id":3,"method":%q,"params":{"threadId":%q%s}}`, method, thread, params))
	for _, answer := range b.records("answers.jsonl") {
		if answer.Get("error").Exists() {
			b.Fatalf("%s", answer.Raw())
		}
	}
}

func TestCodexResumesARevertAndItsForkOnceCompacted(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	b := newBox(t)
	b.drive("codex", nil, "-", "grow:4")
	s := b.onlySession()
	for record := range jsonl.Backward(b.read(s.path)) {
		if turn := record.Get("payload", "turn_id"); turn.Exists() {
			b.codexCall(s.id, "thread/revert", `,"beforeTurnId":`+string(turn.Raw()))
			break
		}
	}
	if b.onlySession().path == s.path {
		t.Fatal("the file from before the revert is listed")
	}
	b.codexCall(s.id, "thread/fork", "")
	listed := b.compactx("sessions").Get("sessions")
	if length(listed) != 2 {
		t.Fatalf("sessions: %s", listed.Raw())
	}
	for thread := range listed.Items() {
		id := thread.Get("id").Text()
		if before := allText(b.compactx("show", id)); !strings.Contains(before, "MARK-A-3") || strings.Contains(before, "MARK-U-4") {
			t.Error("the history does not end where it was reverted to")
		}
		b.compactx("compact", id, "--in-place", "--keep-tokens", "14000")
		shown, sent := b.compactx("show", id), allText(lastOf(b.drive("codex", nil, id, "PROBE")).body)
		if expectSent(t, shown, view{sent, -1}); !strings.Contains(sent, "<checkpoint") || !strings.Contains(sent, "MARK-T-3a") {
			t.Error("the checkpoint or the tail is not sent")
		}
	}
}

func TestCodexsEncryptedSummaryIsMadeAgainFromRawItems(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	b := newBox(t)
	remote := []string{"XARGS=-c model_providers.mock.name=OpenAI"}
	grown := b.drive("codex", remote, "-", "grow:3", "/compact", "PROBE")
	path := agentlog.Glob(b.dir, "home/.codex/sessions/*/*/*/*.jsonl")[0]
	if sent := allText(lastOf(grown).body); !strings.Contains(sent, "MOCK-OPAQUE") || strings.Contains(sent+allText(b.compactx("show", path)), "MARK-T-1a") {
		t.Fatal("there is no encrypted summary, or what it replaced is sent or shown")
	}
	summariser := &mockprovider.Provider{Window: 200_000}
	b.compactx("compact", path, "--in-place", "--keep-tokens", "0", "--context-window", "200000",
		"--provider", mockprovider.OpenAI, "--model", "mock", "--base-url", summariser.Start(t, mockprovider.OpenAI))
	var sent []byte
	for _, request := range summariser.Requests() {
		sent = append(sent, request.Text...)
	}
	if read := facts(sent); len(read) != 12 {
		t.Errorf("the summariser read %v", read)
	}
	if sent := allText(lastOf(b.drive("codex", remote, b.onlySession().id, "PROBE")).body); strings.Contains(sent, "MOCK-OPAQUE") || !strings.Contains(sent, "<checkpoint") {
		t.Error("the checkpoint has not taken the summary's place")
	}
}

func TestCodexPrefersAnUnpackedRolloutToItsCompressedTwin(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	b := newBox(t)
	b.drive("codex", nil, "-", "grow:3")
	s := b.onlySession()
	encoder, err := zstd.NewWriter(nil)
	b.check(err)
	b.check(os.WriteFile(s.path+".zst", encoder.EncodeAll(b.read(s.path), nil), 0o600))
	b.compactx("compact", s.id, "--in-place", "--keep-tokens", "0")
	if sent := allText(lastOf(b.drive("codex", nil, s.id, "PROBE")).body); !strings.Contains(sent, "<checkpoint") {
		t.Error("the checkpoint is not sent")
	}
}
