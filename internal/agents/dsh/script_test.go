package dsh

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/zframe"
)

// A script writes a log as DSH would in a given format.
type script struct {
	format    int
	lines     [][]byte
	seq, turn int
}

const appended = `,"surfaceOp":"append"`

func newScript(format int, header string) *script {
	line := fmt.Appendf(nil, `{"type":"session","version":%d,"id":"s1","createdAt":1,"cwd":"/app","delegationDepth":0%s}`+"\n", format, header)
	return &script{format: format, lines: [][]byte{line}}
}

// event adds an event and returns its seq.
func (s *script) event(kind, data, envelope string) int {
	s.lines = append(s.lines, fmt.Appendf(nil, `{"type":%q,"seq":%d,"time":1,"data":%s%s}`+"\n", kind, s.seq, data, envelope))
	s.seq++
	return s.seq - 1
}

func text(t string) string { return fmt.Sprintf(`{"type":"text","text":%s}`, jsonl.String(t)) }

func toolCall(id string) string {
	return fmt.Sprintf(`{"type":"tool-call","id":%q,"name":"read","arguments":"{}"}`, id)
}

func (s *script) inStep(members string) string {
	return fmt.Sprintf(`{"turn":%d,"step":1%s}`, s.turn, members)
}

func (s *script) begin() {
	s.turn++
	s.event("turn/start", fmt.Sprintf(`{"turn":%d}`, s.turn), "")
	s.event("step/start", s.inStep(""), "")
	if s.turn > 1 {
		return
	}
	system := `,"system":"Be brief."`
	if s.format >= 3 {
		s.event("system/message", s.inStep(`,"message":{"id":"p","role":"system","source":{"kind":"system-prompt"},"content":[`+text("Be brief.")+`]}`), appended)
		system = ""
	}
	s.event("request/header", `{"header":{"config":{"provider":"p","model":"m1"},"tools":[{"name":"read"}]`+system+`}}`, "")
	s.event("request/context", `{"provider":"p","model":"m1","contextWindow":64000}`, "")
}

func (s *script) end() {
	s.event("step/end", s.inStep(""), "")
	s.event("turn/end", fmt.Sprintf(`{"turn":%d,"reason":{"kind":"completed"}}`, s.turn), "")
}

func (s *script) user(source, blocks, op string) int {
	return s.event("user/message", fmt.Sprintf(`{"id":"u%d","role":"user","source":%s,"content":[%s]}`, s.seq, source, blocks), op)
}

func (s *script) say(t string) int { return s.user(`{"kind":"user"}`, text(t), appended) }

func (s *script) reply(blocks string) int { return s.replyFrom("", blocks) }

func (s *script) replyFrom(source, blocks string) int {
	return s.event("assistant/message", s.inStep(fmt.Sprintf(
		`,"usage":{"inputTokens":900,"outputTokens":20},"message":{"id":"a%d","role":"assistant","source":{"kind":"model","model":"m1"%s},"content":[%s]}`,
		s.seq, source, blocks)), appended)
}

func (s *script) start(id string) int {
	return s.event("tool/call", s.inStep(fmt.Sprintf(`,"callId":%q,"name":"read","arguments":"{}"`, id)), "")
}

func (s *script) result(id, t, op string) int {
	body := fmt.Sprintf(`"toolCallId":%q,"isError":false,"content":[%s]`, id, text(t))
	if s.format < 4 {
		body = `"role":"user","content":[{"type":"tool-result",` + body + `}]`
	} else {
		body = `"role":"tool",` + body
	}
	return s.event("tool/result", s.inStep(fmt.Sprintf(`,"meta":{"shown":"for display"},"message":{"id":"r","source":{"kind":"tool","callId":%q},%s}`, id, body)), op)
}

func (s *script) replacing(start, end int) string {
	if s.format >= 3 {
		return fmt.Sprintf(`,"surfaceOp":{"op":"replace","startSeq":%d,"endSeq":%d}`, start, end)
	}
	return fmt.Sprintf(`,"surfaceOp":{"op":"replace","start":%d,"end":%d}`, start, end)
}

// summary adds DSH's own checkpoint.
func (s *script) summary(t string, start, end int) int {
	return s.user(`{"kind":"plugin","plugin":"compact","compactionId":"theirs"}`, text(t), s.replacing(start, end))
}

// chat adds a turn of a question and an answer, and returns their seqs.
func (s *script) chat(question, answer string) (first, last int) {
	s.begin()
	defer s.end()
	return s.say(question), s.reply(text(answer))
}

func (s *script) plain() []byte { return slices.Concat(s.lines...) }

var encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))

// framed puts the header in a frame, and then each size lines in one.
func (s *script) framed(size int) []byte {
	data := encoder.EncodeAll(s.lines[0], nil)
	for batch := range slices.Chunk(s.lines[1:], size) {
		data = encoder.EncodeAll(slices.Concat(batch...), data)
	}
	return data
}

// events returns the rows of a log, which must be whole, with the header first.
func events(t testing.TB, data []byte) []jsontree.Value {
	t.Helper()
	var err error
	if bytes.HasPrefix(data, []byte(zframe.Magic)) {
		d, _ := zstd.NewReader(bytes.NewReader(data))
		defer d.Close()
		if data, err = io.ReadAll(d); err != nil {
			t.Fatal(err)
		}
	}
	rows, err := jsontree.ParseAll(data)
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func eachFormat(t *testing.T, test func(t *testing.T, s *script)) {
	for format := range latestFormat + 1 {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) { test(t, newScript(format, "")) })
	}
}
