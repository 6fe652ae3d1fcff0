package claude

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

func earlier(data []byte) []byte { return bytes.ReplaceAll(data, []byte("2.1.358"), []byte("1.0.120")) }

// appended compacts a log, and returns the records that were added.
func appended(t *testing.T, data []byte, count int) []jsontree.Value {
	t.Helper()
	added, ok := bytes.CutPrefix(logtest.Compact(t, Agent, data, count), data)
	records, err := jsontree.ParseAll(added)
	if !ok || err != nil {
		t.Fatalf("existing bytes changed, or %v", err)
	}
	return records
}

func TestEveryCutIsReadBackAndCutAgain(t *testing.T) {
	for _, data := range [][]byte{
		parallel(), earlier(parallel()), overtaken(), parallel(lastPrompt("a1") + `,"explicit":true`),
		parallel(cutAt("a2", keeping("S", "u2", "t", "c1", "c2", "r1", "r2", "a2")), summary, user("u3<S"), apiError("e<u3", "")),
		parallel(cutAt("a1", keeping("B", "u1", "a1")), summary),
		parallel(cutAt("a2", keeping("S", "a2"))),
		parallel(blocks("open<a2", "n", thinking+","+call("z"))),
		append(parallel(), `{"parentUuid":"a2","type":"us`...),
	} {
		for _, unit := range logtest.Read(t, Agent, data).History().Units() {
			once := logtest.Compact(t, Agent, data, unit.End)
			for _, unit := range logtest.Read(t, Agent, once).History().Units() {
				logtest.Compact(t, Agent, once, unit.End)
			}
		}
	}
}

func TestTheBoundaryListsEveryKeptRecordButSignedThinking(t *testing.T) {
	records := appended(t, parallel(), 2)
	if len(records) != 2 {
		t.Fatalf("%d records", len(records))
	}
	b, s := records[0], records[1]
	list := b.Get("compactMetadata", "preservedMessages")
	if got := string(list.Get("uuids").Raw()); got != `["u2","c1","c2","r1","r2","a2"]` || !list.Get("anchorUuid").Is(s.Get("uuid").Text()) {
		t.Errorf("preserved: %s", list.Raw())
	}
	if !bytes.HasPrefix(b.Raw(), []byte(`{"parentUuid":null,`)) || !b.Get("logicalParentUuid").Is("a2") ||
		!s.Get("isCompactSummary").IsTrue() || !s.Get("sessionId").Is(sessionID) {
		t.Errorf("%s\n%s", b.Raw(), s.Raw())
	}
}

func TestCopiesHaveNoUsageNoSignatureAndTheLatestTimes(t *testing.T) {
	for _, data := range [][]byte{earlier(parallel()), greeting(user("u2<a1"), blocks("a2<u2", "m", thinking+","+text("both")))} {
		records, latest := appended(t, data, 2), ""
		for r := range jsonl.Backward(data) {
			latest = max(latest, r.Get("timestamp").Text())
		}
		if len(records) < 4 || records[0].Get("compactMetadata", "preservedMessages").Exists() {
			t.Fatalf("%d records after %s", len(records), records[0].Raw())
		}
		for _, r := range records {
			if raw := string(r.Raw()); strings.Contains(raw, "signature") || strings.Contains(raw, `_tokens":900`) || r.Get("timestamp").Text() <= latest {
				t.Error(raw)
			}
			latest = r.Get("timestamp").Text()
		}
	}
}

func TestTheSessionsNamesStayAtTheEndOfTheLog(t *testing.T) {
	const guessed, given = `{"type":"ai-title","aiTitle":"Guessed"}`, `{"type":"custom-title","customTitle":"Given"}`
	names := `{"type":"custom-title","customTitle":"Old"}` + "\n" + given + "\n" + guessed + "\n"
	records := appended(t, append(parallel(), names...), 2)
	if len(records) != 4 || string(records[2].Raw()) != guessed || string(records[3].Raw()) != given {
		t.Errorf("%d records, of which the last is %s", len(records), records[len(records)-1].Raw())
	}
}

func TestReplacedHasEachMessageOnce(t *testing.T) {
	data := parallel(user("dead<a2"), user("u3<a2"), answer("a3<u3"))
	if got := logtest.Replaced(t, Agent, data); got != nil {
		t.Errorf("before any compaction: %v", got)
	}
	want := []string{"user text:u1", "assistant text:a1", "user text:u2", "assistant reasoning:hm call:x call:y",
		"user result:x result:y", "assistant text:a2"}
	for _, data := range [][]byte{data, earlier(data)} {
		twice := logtest.Compact(t, Agent, logtest.Compact(t, Agent, data, 2), 5)
		logtest.Expect(t, logtest.Replaced(t, Agent, twice), want...)
		logtest.Expect(t, logtest.Replaced(t, Agent, logtest.Compact(t, Agent, twice, 3)), slices.Concat(want, []string{"user text:u3", "assistant text:a3"})...)
	}
}
