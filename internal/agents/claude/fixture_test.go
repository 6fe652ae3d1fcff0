package claude

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

const sessionID = "11111111-1111-4111-8111-111111111111"

// transcript joins records. Those of the tree are a second apart.
func transcript(records ...string) []byte {
	var data []byte
	for i, r := range records {
		at := jsonl.Timestamp(logtest.Now.Add(time.Duration(i) * time.Second))
		data = fmt.Appendf(data, "{%s}\n", strings.Replace(r, "$TIME", at, 1))
	}
	return data
}

// node is a record of the tree. Its place is "id<parent", or "id" for a root.
func node(place, kind, members string) string {
	id, parent, _ := strings.Cut(place, "<")
	return fmt.Sprintf(`"parentUuid":%s,"type":%q,"uuid":%q,"timestamp":"$TIME","sessionId":%q,"cwd":"/app","version":"2.1.358",%s`,
		strings.Replace(string(jsonl.String(parent)), `""`, "null", 1), kind, id, sessionID, members)
}

func says(place, content string) string {
	return node(place, "user", `"message":{"role":"user","content":`+content+`}`)
}

func name(place string) string { return strings.Split(place, "<")[0] }

// user and answer say their own IDs.
func user(place string) string   { return says(place, `"`+name(place)+`"`) }
func answer(place string) string { return blocks(place, name(place), text(name(place))) }

func blocks(place, reply, content string) string {
	return node(place, "assistant", fmt.Sprintf(
		`"message":{"id":%q,"role":"assistant","model":"m1","content":[%s],"usage":{"input_tokens":900,"cache_read_input_tokens":80,"output_tokens":20}}`, reply, content))
}

const thinking = `{"type":"thinking","thinking":"hm","signature":"c2ln"}`

func text(t string) string { return fmt.Sprintf(`{"type":"text","text":%s}`, jsonl.String(t)) }

func call(id string) string {
	return fmt.Sprintf(`{"type":"tool_use","id":%q,"name":"Read","input":%[1]q}`, id)
}

func result(place, id string) string {
	return says(place, fmt.Sprintf(`[{"type":"tool_result","tool_use_id":%q,"content":%[1]q}]`, id))
}

func apiError(place, detail string) string {
	return strings.Replace(answer(place), `"m1"`, `"<synthetic>"`, 1) + fmt.Sprintf(`,"isApiErrorMessage":true,"errorDetails":%q`, detail)
}

func lastPrompt(leaf string) string {
	return fmt.Sprintf(`"type":"last-prompt","leafUuid":%q,"sessionId":%q`, leaf, sessionID)
}

// cutAt is the boundary B, and summary its summary S.
func cutAt(oldLeaf, metadata string) string {
	return node("B", "system", fmt.Sprintf(`"subtype":"compact_boundary","logicalParentUuid":%q,"compactMetadata":{%s}`, oldLeaf, metadata))
}

var summary = user("S<B") + `,"isCompactSummary":true`

func keeping(anchor string, ids ...string) string {
	return fmt.Sprintf(`"preservedMessages":{"anchorUuid":%q,"uuids":["%s"]}`, anchor, strings.Join(ids, `","`))
}

func greeting(more ...string) []byte {
	return transcript(append([]string{user("u1"), answer("a1<u1")}, more...)...)
}

// parallel has a reply in three records, and the result of x on a side branch.
func parallel(more ...string) []byte {
	return greeting(append([]string{
		user("u2<a1"), blocks("t<u2", "m", thinking), blocks("c1<t", "m", call("x")), blocks("c2<c1", "m", call("y")),
		result("r1<c1", "x"), result("r2<c2", "y"), answer("a2<r2"),
	}, more...)...)
}

// overtaken has the result of x after the next reply.
func overtaken() []byte {
	return greeting(blocks("c1<a1", "m", call("x")), blocks("c2<c1", "n", call("y")), result("r2<c2", "y"), result("r1<r2", "x"), answer("a2<r1"))
}

func messages(t *testing.T, data []byte) []history.Message {
	t.Helper()
	return logtest.Read(t, Agent, data).History().Messages
}
