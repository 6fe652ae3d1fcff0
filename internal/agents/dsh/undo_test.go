package dsh

import (
	"bytes"
	"slices"
	"testing"

	"github.com/compactx/compactx/internal/testkit/logtest"
)

func TestWithdrawKeepsLaterTurnsAndTheirSeqs(t *testing.T) {
	eachFormat(t, func(t *testing.T, s *script) {
		s.chat("q1", "a1")
		s.chat("q2", "a2")
		original := s.plain()
		s.lines, s.seq = slices.Collect(bytes.Lines(logtest.Compact(t, Agent, original, 2))), s.seq+4
		s.begin()
		s.say("q3")
		s.replyFrom(`,"replayState":{"api":"anthropic-messages","blocks":[{"thinkingSignature":"c2ln"}]}`, text("a3"))
		s.end()

		for _, resumed := range [][]byte{s.plain(), s.framed(1), s.framed(5), s.framed(100)} {
			undone := logtest.Withdraw(t, Agent, resumed)
			h := logtest.Read(t, Agent, undone).History()
			logtest.Expect(t, h.Messages, "user text:q1", "assistant text:a1", "user text:q2", "assistant text:a2", "user text:q3", "assistant text:a3")
			rows := events(t, undone)
			if len(rows) != len(s.lines) || h.KeepFrom > 0 || rows[len(rows)-3].Get("data", "usage").Exists() {
				t.Errorf("%d rows of %d, or the last reply keeps its signature or its usage", len(rows), len(s.lines))
			}
		}
	})
}
