package claude

import (
	"bytes"
	"slices"
	"testing"

	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

func TestWithdrawKeepsLaterTurns(t *testing.T) {
	for _, release := range []string{"2.1.358", "2.0.0"} { // which list the tail, and copy it
		original := transcript(user("u1"), answer("a1<u1"), user("u2<a1"), blocks("t2<u2", "a2", thinking), answer("a2<t2"))
		original = bytes.ReplaceAll(original, []byte("2.1.358"), []byte(release))
		compacted := logtest.Compact(t, Agent, original, 2)
		var leaf string
		for record := range jsonl.Backward(compacted) {
			leaf = record.Get("uuid").Text()
			break
		}
		later := transcript(lastPrompt(leaf), user("u3<"+leaf), blocks("t3<u3", "a3", thinking), answer("a3<t3"), user("u4<a3"), blocks("a4<u4", "a4", thinking+","+text("a4")))

		undone := logtest.Withdraw(t, Agent, slices.Concat(compacted, later))
		logtest.Expect(t, messages(t, undone), "user text:u1", "assistant text:a1", "user text:u2", "assistant reasoning:hm text:a2",
			"user text:u3", "assistant text:a3", "user text:u4", "assistant text:a4")
		info, err := Agent.Peek(t.Context(), logtest.File(undone))
		if err != nil || info.Tokens != 0 || !bytes.HasPrefix(undone, original) || bytes.Contains(undone, []byte(leaf)) {
			t.Errorf("%s: a count of %d stands, earlier bytes changed, or the old leaf is named (%v):\n%s", release, info.Tokens, err, undone)
		}
	}
}
