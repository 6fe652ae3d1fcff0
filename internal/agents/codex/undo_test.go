package codex

import (
	"bytes"
	"testing"

	"github.com/compactx/compactx/internal/testkit/logtest"
)

func TestWithdrawKeepsLaterTurnsWhereTheyAre(t *testing.T) {
	original := thread(worked()...)
	_, later, _ := bytes.Cut(numbered(20, threadID, "", user("u2"), answer("a2"), count), []byte("\n"))
	resumed := append(logtest.Compact(t, Agent, original, 6), later...)

	undone := logtest.Withdraw(t, Agent, resumed)
	expect(t, "undone", logtest.Read(t, Agent, undone).History().Messages, work+" | user text:u2 | assistant text:a2")
	if rest, ok := bytes.CutPrefix(undone, original); !ok || len(undone) != len(resumed) || bytes.Contains(rest, []byte("event_msg")) {
		t.Errorf("a record has moved, or a count still stands:\n%s", undone)
	}
}
