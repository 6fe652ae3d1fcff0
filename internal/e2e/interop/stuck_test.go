package interop

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

// wideImage returns, in base64, a picture that providers refuse.
func wideImage() string {
	var data bytes.Buffer
	_ = png.Encode(&data, image.NewGray(image.Rect(0, 0, 9000, 2))) // a buffer takes any write
	return base64.StdEncoding.EncodeToString(data.Bytes())
}

// edit replaces what matches a pattern in a session's log.
func (b box) edit(s session, pattern, replacement string) {
	b.Helper()
	log, matcher := b.read(s.path), regexp.MustCompile(pattern)
	if !matcher.Match(log) {
		b.Fatalf("nothing in the log matches %s", pattern)
	}
	b.check(os.WriteFile(s.path, matcher.ReplaceAll(log, []byte(replacement)), 0o600))
}

// refuse gives an agent prompts that its mock refuses, in words that say nothing.
func (b box) refuse(agent, session string, prompts ...string) []request {
	b.Helper()
	return b.boxed(append([]string{"WINDOW=1", "OVERFLOW=opaque", "sh", "-c", `node "$O/drive.mjs" "$@" || true`, "sh", agent, session}, prompts...)...)
}

// The agents' own mock refuses for no reason, so its words are then replaced with
// those of a provider that has looked at the request.
func TestRepeatedRefusalsAreCured(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	const (
		prompt = `"message":\{"role":"user","content":"PROBE first"\}`
		callID = `"(call_[0-9a-f]{20})"`
	)
	attach := func(kind, mediaType, data string) string {
		return fmt.Sprintf(`"message":{"role":"user","content":[{"type":"text","text":"PROBE first"},`+
			`{"type":%q,"source":{"type":"base64","media_type":%q,"data":%q}}]}`, kind, mediaType, data)
	}
	locked, tooLong := base64.StdEncoding.EncodeToString([]byte("%PDF-1.7 /Encrypt")), `"${1}`+strings.Repeat("x", 64)+`"`
	for _, c := range []struct {
		agent, setting, protocol string
		cause                    history.Refusal
		pattern, replacement     string
	}{
		{"claude", "", mockprovider.Anthropic, history.RefusedImage, prompt, attach("image", "image/png", wideImage())},
		{"claude", "", mockprovider.Anthropic, history.RefusedAttachment, prompt, attach("document", "application/pdf", locked)},
		{"codex", "CODEX_MODEL=gpt-6.2-sol", mockprovider.Responses, history.RefusedReasoning, `bW9jay1lbmM=`, mockprovider.Foreign},
		{"codex", "", mockprovider.Responses, history.BadID, callID, tooLong},
		{"pi", "", mockprovider.OpenAI, history.Unpaired, `"toolCallId":"call_`, `"toolCallId":"lost_`},
		{"pi", "PI=pi-next", mockprovider.OpenAI, history.BadID, callID, tooLong},
	} {
		t.Run(c.agent+" "+string(c.cause), func(t *testing.T) {
			b := newBox(t)
			b.settings = strings.Fields(c.setting)
			b.drive(c.agent, nil, "-", "grow:3", "PROBE first")
			s := b.onlySession()
			name := s.id
			if c.agent == "pi" {
				name = s.path
			}
			b.edit(s, c.pattern, c.replacement)
			refused := lastOf(b.refuse(c.agent, name, "PROBE second", "PROBE third"))
			refusal := mockprovider.Accept(c.protocol, refused.body.Raw(), 0)
			if stuck := b.compactx("sessions").Get("sessions").First().Get("stuck"); refusal == nil || !stuck.Is(string(history.Unexplained)) {
				t.Fatalf("the request is refused with %v, and the session is stuck as %s", refusal, stuck.Raw())
			}
			b.edit(s, "upstream rejected the request", strings.ReplaceAll(refusal.Error(), "$", "$$"))

			report := b.compactx("compact", s.id, "--in-place", "--closed", "--keep-tokens", "100000", "--target-window", "200000")
			if !report.Get("state").Is("committed") || !report.Get("stuck").Is(string(c.cause)) {
				t.Fatalf("%v: %s", refusal, report.Raw())
			}
			sent := lastOf(b.drive(c.agent, nil, name, "PROBE fourth")).body
			if err := mockprovider.Accept(c.protocol, sent.Raw(), 0); err != nil || !strings.Contains(allText(sent), "PROBE third") {
				t.Errorf("the last prompt is lost, or the request is still refused: %v", err)
			}
			if b.compactx("sessions").Get("sessions").First().Get("stuck").Exists() {
				t.Error("the session is still listed as stuck")
			}
		})
	}
}

func TestClaudeGoesOnLeavingOutARefusedImage(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	for _, release := range []string{"2.1.358", "2.0.0"} {
		t.Run(release, func(t *testing.T) {
			b, picture := newBox(t), wideImage()
			b.drive("claude", nil, "-", "grow:3")
			s := b.onlySession()
			b.refuse("claude", s.id, "PROBE picture")
			b.drive("claude", nil, s.id, "PROBE on")
			b.edit(s, `"content":"PROBE picture"\}(.*"parentUuid"|,"uuid")`, fmt.Sprintf(
				`"content":[{"type":"text","text":"PROBE picture"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":%q}}]}$1`, picture))
			b.edit(s, `API Error: 400[^"]*`, "Image was too large. Try resizing the image or using a different approach.")
			b.edit(s, `"version":"2.1.358"`, `"version":"`+release+`"`)
			b.compactx("compact", s.id, "--in-place", "--keep-tokens", "5000")
			shown, sent := b.compactx("show", s.id), allText(lastOf(b.drive("claude", nil, s.id, "PROBE")).body)
			if !bytes.Contains(shown.Raw(), []byte(`"image"`)) || !strings.Contains(sent, "<checkpoint") || strings.Contains(sent, picture) {
				t.Error("the image is not in the tail, or is sent again")
			}
		})
	}
}

func TestClaudeStillDeclaresAToolThatASearchLoaded(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	b, search := newBox(t), []string{"ENABLE_TOOL_SEARCH=true"}
	declared := func(r request) bool { return bytes.Contains(r.body.Get("tools").Raw(), []byte(`"name":"WebFetch"`)) }
	if declared(lastOf(b.drive("claude", search, "-", "TOOLS 9", "grow:3"))) {
		t.Fatal("the tool is not deferred")
	}
	s := b.onlySession()
	b.edit(s, `"type":"tool_result","content":"1\\tMARK-T-9a[^"]*"`, `"type":"tool_result","content":[{"type":"tool_reference","tool_name":"WebFetch"}]`)
	for _, keep := range []string{"14000", "0"} {
		b.compactx("compact", s.id, "--in-place", "--keep-tokens", keep)
	}
	if sent := lastOf(b.drive("claude", search, s.id, "PROBE")); !declared(sent) || bytes.Contains(sent.body.Get("messages").Raw(), []byte(`"type":"tool_reference"`)) {
		t.Error("the tool is not declared, or the search is still there")
	}
}

func TestCodexSendsItsToolsAndInstructionsFirstAndOnce(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	b := newBox(t)
	b.settings = []string{"CODEX_MODEL=gpt-6.2-sol"}
	b.drive("codex", nil, "-", "PROBE")
	s := b.onlySession()
	for range 2 {
		b.drive("codex", nil, s.id, "grow:4")
		b.compactx("compact", s.id, "--in-place")
		input := lastOf(b.drive("codex", nil, s.id, "PROBE")).body.Get("input")
		items, text := slices.Collect(input.Items()), allText(input)
		if !items[0].Get("type").Is("additional_tools") || !strings.Contains(allText(items[1]), "You are Codex") || !strings.Contains(allText(items[2]), "<checkpoint") {
			t.Error("the request does not start with the tools, the instructions and the checkpoint")
		}
		for _, once := range []string{"additional_tools", "You are Codex", "<environment_context>", "<permissions instructions>"} {
			if n := strings.Count(text, once); n != 1 {
				t.Errorf("%s is sent %d times", once, n)
			}
		}
	}
}
