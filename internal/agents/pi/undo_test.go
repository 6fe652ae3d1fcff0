package pi

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/testkit/logtest"
)

func TestWithdrawKeepsLaterTurns(t *testing.T) {
	const signed = `{"type":"thinking","thinking":"Hm.","thinkingSignature":"c2ln"},`
	for blocks, want := range map[string]string{text("a2"): "assistant text:a2", signed + text("a2"): "assistant reasoning:Hm. text:a2"} {
		original := session(3, user("q1"), reply(text("a1")), user("q2"), reply(blocks), `"type":"thinking_level_change"`)
		data := logtest.Compact(t, Agent, original, 2)
		paid := strings.Replace(reply(signed+text("a3")), `"output":20`, `"output":20,"cost":{"total":7}`, 1)
		data = fmt.Appendf(data, `{"id":"l1","parentId":%s,%s}`+"\n"+`{"id":"l2","parentId":"l1",%s}`+"\n", last(t, data).Get("id").Raw(), user("q3"), paid)

		undone := logtest.Withdraw(t, Agent, data)
		logtest.Expect(t, messages(t, undone), "user text:q1", "assistant text:a1", "user text:q2", want, "user text:q3", "assistant text:a3")
		usage := last(t, undone).Get("message", "usage")
		if string(usage.Get("input").Raw())+string(usage.Get("cost", "total").Raw()) != "07" || !bytes.HasPrefix(undone, append(original, `{"id":"l1","parentId":"e5"`...)) {
			t.Errorf("the usage is wrong, or the later entries do not follow the old leaf:\n%s", undone)
		}
	}
}
