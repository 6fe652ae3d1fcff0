package claude

import (
	"slices"
	"testing"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

func TestATailKeepsWhatClaudeCodeDoesNotOfferAgain(t *testing.T) {
	attached := func(place, attachment string) string { return node(place, "attachment", `"attachment":`+attachment) }
	data := transcript(user("u1"), answer("a1<u1"), user("u2<a1"),
		blocks("t<u2", "m", thinking), blocks("c<t", "m", call("x")), result("r<c", "x"), user("skill<r")+`,"isMeta":true`,
		attached("q<skill", `{"type":"queued_command","prompt":"Stop."}`), attached("l<q", `{"type":"skill_listing","content":"A list."}`),
		blocks("a2<l", "n", thinking+","+text("a2")))
	log := logtest.Read(t, Agent, data).(agentlog.Handover)
	offered := []string{"u1", "a1", "u2", "t", "c", "r", "a2"}
	if _, ok := log.Offered(append(offered, "unwritten")); ok {
		t.Error("a log that is behind was taken")
	}
	want := []agentlog.Kept{{ID: "u2"}, {ID: "c"}, {ID: "r"}, {Text: "skill"}, {Text: "Stop."}, {ID: "a2", Unbind: true}}
	if tail, err := log.Tail(t.Context(), logtest.File(data), 2, offered); err != nil || !slices.Equal(tail, want) {
		t.Errorf("got %v, %v", tail, err)
	}
}

func TestAPluginIsOfferedNoOtherBranchAndNoRefusedImage(t *testing.T) {
	const image = `[{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAAA"}}]`
	data := transcript(user("u1"), answer("a1<u1"), user("other<a1"),
		says("i<a1", image), apiError("e<i", "400 Could not process image"), user("u2<e"), answer("a2<u2"), says("j<a2", image))
	log := logtest.Read(t, Agent, data).(agentlog.Handover)
	if _, ok := log.Offered([]string{"u1", "a1", "other"}); ok {
		t.Error("the log was taken for another branch")
	}
	if h, ok := log.Offered([]string{"u1", "a1", "i", "e", "u2", "a2", "j"}); !ok || h.KeepFrom != 3 {
		t.Errorf("the tail may start at %d; agreed: %t", h.KeepFrom, ok)
	}
}
