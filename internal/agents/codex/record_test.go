package codex

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

func unnumbered(data []byte) []byte {
	return regexp.MustCompile(`"ordinal":\d+,|"history_mode":"paginated",`).ReplaceAll(data, nil)
}

func TestEveryCutIsReadBackAndCutAgain(t *testing.T) {
	for _, data := range [][]byte{
		thread(worked(user("u2"), call("z"))...), unnumbered(thread(worked()...)),
		thread(worked(replaceBy(user("u1"), encrypted), user("u2"))...),
		thread(replaceBy(user("u1"), encrypted), answer("a2")),
		thread(worked(`"type":"compacted","payload":{"message":"S"}`)...),
		append(thread(worked()...), `{"ordinal":12,"type":"compac`...),
	} {
		for _, unit := range logtest.Read(t, Agent, data).History().Units() {
			once := logtest.Compact(t, Agent, data, unit.End)
			for _, unit := range logtest.Read(t, Agent, once).History().Units() {
				logtest.Compact(t, Agent, once, unit.End)
			}
		}
	}
}

func TestANewCountComesFirstAndOrdinalsGoOn(t *testing.T) {
	data := thread(worked()...)
	log := logtest.Read(t, Agent, data)
	r := logtest.Replacement(log.History(), 1)
	r.TokensAfter = 123
	edit, err := log.Record(t.Context(), logtest.File(data), r, logtest.Now)
	records, _ := jsontree.ParseAll(edit.Add)
	if err != nil || edit.Keep != int64(len(data)) || len(records) != 2 {
		t.Fatalf("%+v, %v", edit, err)
	}
	info := records[0].Get("payload", "info")
	if jsonl.Int(info.Get("last_token_usage", "total_tokens")) != 123 || jsonl.Int(info.Get("total_token_usage", "total_tokens")) != 9000 ||
		jsonl.Int(records[0].Get("ordinal")) != 12 || jsonl.Int(records[1].Get("ordinal")) != 13 || !records[1].Get("type").Is("compacted") {
		t.Errorf("%s", edit.Add)
	}
	if older := logtest.Compact(t, Agent, unnumbered(data), 1); bytes.Contains(older, []byte("ordinal")) {
		t.Error("a log without ordinals was given some")
	}
}

func TestReplacedHasEachMessageOnce(t *testing.T) {
	data := thread(worked(user("undone"), rollBack(1), user("u1"), answer("a2"))...)
	expect(t, "before", logtest.Replaced(t, Agent, data), "")
	once := logtest.Compact(t, Agent, data, 1)
	expect(t, "once", logtest.Replaced(t, Agent, once), strings.Split(work, " | ")[0])
	expect(t, "twice", logtest.Replaced(t, Agent, logtest.Compact(t, Agent, once, 7)), work)
}
