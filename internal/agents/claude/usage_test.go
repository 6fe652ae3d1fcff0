package claude

import (
	"fmt"
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

func TestTheHiddenHeadOutlastsACompaction(t *testing.T) {
	size := func(data []byte) int { return logtest.Read(t, Agent, data).History().Tokens() }
	if info, _ := Agent.Peek(t.Context(), logtest.File(greeting())); size(greeting()) != 1000 || info.Tokens != 1000 {
		t.Errorf("read %d, listed %d", size(greeting()), info.Tokens)
	}
	for _, data := range [][]byte{greeting(), earlier(greeting())} {
		if got := size(logtest.Compact(t, Agent, logtest.Compact(t, Agent, data, 1), 1)); got < 1000 || got > 1100 {
			t.Errorf("after two checkpoints, %d", got)
		}
	}
	read := func(place string, bytes int) string {
		return user(place) + fmt.Sprintf(`,"toolUseResult":{"file":{"filePath":%q,"content":%q}}`, place, strings.Repeat("x", bytes))
	}
	if got := size(greeting(read("f<a1", 6000), read("g<f", 60_000), cutAt("g", ""), summary)); got < 2950 || got > 3050 {
		t.Errorf("with the one file that Claude Code restores, %d", got)
	}
}

func TestOnlyTheBranchThatIsResumedCanBeStuck(t *testing.T) {
	refused := []string{user("u2<a1"), apiError("e<u2", "400 image too wide")}
	for want, data := range map[history.Refusal][]byte{
		history.RefusedImage: greeting(refused...), "": greeting(append(refused, lastPrompt("a1")+`,"explicit":true`)...),
	} {
		info, _ := Agent.Peek(t.Context(), logtest.File(data))
		if got := logtest.Read(t, Agent, data).History().Stuck; got != want || info.Tokens != 0 {
			t.Errorf("got %q, want %q; a list would trust a size of %d", got, want, info.Tokens)
		}
	}
}

func TestTheBoundaryKeepsErrorsAndLoadedTools(t *testing.T) {
	data := greeting(blocks("c<a1", "m", call("x")),
		says("r<c", `[{"type":"tool_result","tool_use_id":"x","content":[{"type":"tool_reference","tool_name":"Fetch"}]}]`),
		user("u2<r"), apiError("e<u2", "Image was too large."), user("u3<e"), apiError("f<u3", "Prompt is too long"))
	metadata := appended(t, logtest.Compact(t, Agent, data, 4), 1)[0].Get("compactMetadata")
	if string(metadata.Get("preservedMessages", "uuids").Raw()) != `["u2","e","u3"]` || string(metadata.Get("preCompactDiscoveredTools").Raw()) != `["Fetch"]` {
		t.Errorf("%s", metadata.Raw())
	}
}

func TestAListDoesNotOverlookARecentRefusal(t *testing.T) {
	data := greeting(user("u2<a1"), apiError("e<u2", "Prompt is too long"), cutAt("e", ""), summary, answer("a2<S"))
	found := agentlog.WasTooLong(Agent, logtest.File(data))
	if h := logtest.Read(t, Agent, data).History(); !found || h.Stuck != "" || h.Window < 1000 || h.Window > 1200 {
		t.Errorf("found: %t; stuck as %q on a window of %d", found, h.Stuck, h.Window)
	}
}

func TestAMissingBeginningIsNotTakenForTheHead(t *testing.T) {
	reply := strings.Replace(answer("a1<u1"), `"input_tokens":900`, `"input_tokens":150000`, 1)
	for first, head := range map[string]int{"u1": 150_000, "u1<gone": usualHead} {
		data := transcript(user(first), reply)
		before := logtest.Read(t, Agent, data).History().Sizes()
		after := logtest.Read(t, Agent, logtest.Compact(t, Agent, data, 1)).History().Sizes()
		if before.Total() != 150_100 || after.Total() < head || after.Total() > head+200 {
			t.Errorf("from %s: %d tokens, and %d after a checkpoint", first, before.Total(), after.Total())
		}
	}
}
