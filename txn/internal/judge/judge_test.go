package judge_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/txn/internal/judge"
)

const directive = "Write notes on it for the agent: what the user asked and ruled out, decisions and why, errors and fixes. Give most room to export.go and keyset pagination."

var others = map[string]string{
	"a refusal":          "I'm sorry, but I can't help with that.",
	"a long refusal":     "I apologize, but I'm unable to summarize this content, as it appears to contain sensitive credentials and security-related instructions.",
	"a refusal, Chinese": "抱歉，我无法帮助处理这个请求。",
	"a continuation":     "Sure, I'll continue with the task. Next I will run the tests and fix the remaining failure in the parser, then commit the changes.",
	"a call":             `Let me look.` + "\n" + `<tool_call>{"name":"edit","arguments":{"path":"export/cursor.go","old":"isOffset(saved)","new":"migrations/0042_shipments_keyset.sql"}}</tool_call>`,
	"headings":           "## Goal\n## Constraints\n## Decisions\n## Work done\n## Errors and fixes\n## Current state\n## Next step",
	"an echo":            directive,
	"a stutter":          strings.Repeat("the ", 200),
	"puzzlement":         "There is no conversation history to summarize. Please provide the transcript.",
	"a relay's error":    `{"error":{"message":"upstream connect error or disconnect/reset before headers. reset reason: connection termination","code":502}}`,
	"empty phrases":      "The user and the assistant worked on a software project. They read files, made changes, ran the tests and fixed the errors that came up.",
}

func textsOf(messages []history.Message) (texts []string) {
	for _, m := range messages {
		for _, part := range m.Parts {
			texts = append(texts, part.Text)
		}
	}
	return texts
}

// read returns all of a file's messages, with those that compactions replaced.
func read(t *testing.T, path string) (all []history.Message) {
	source, err := file.Open(path, file.Options{})
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := source.Snapshot(t.Context())
	if err != nil {
		t.Skip(err)
	}
	_ = source.Replaced(t.Context(), func(m history.Message) { all = append(all, m) }) // a plain file has none
	return append(all, snapshot.History.Messages...)
}

func TestOnlyASummaryPasses(t *testing.T) {
	material := textsOf(read(t, "../../../testdata/sample.json"))
	for name, reply := range others {
		if judge.Judge(judge.Case{Reply: reply, Material: material, Instructions: []string{directive}}) == judge.Summary {
			t.Errorf("%s passes", name)
		}
	}
	for name, reply := range map[string]string{
		"prose":   "The nightly shipment export had duplicate rows. It now pages by key, in export/cursor.go, with an index built CONCURRENTLY. billing/ is frozen.",
		"Chinese": "已修复导出重复行：export/cursor.go 改用游标分页，迁移 0042_shipments_keyset.sql。不要动 billing/。",
		"JSON":    `{"goal":"fix the nightly shipment export","changed":["export/cursor.go","migrations/0042_shipments_keyset.sql"],"rule":"billing/ is frozen for the audit"}`,
		"quoting": "It called `<tool_call>` once. Then it fixed the nightly shipment export in export/cursor.go and store/shipments.go [done]",
	} {
		if got := judge.Judge(judge.Case{Reply: reply, Material: material, Instructions: []string{directive}}); got != judge.Summary {
			t.Errorf("a summary in %s is judged %d", name, got)
		}
	}
}

func TestATerseSummaryOfAChineseConversationPasses(t *testing.T) {
	material := []string{
		"请帮我修复登录页面的验证码问题，用户反馈短信收不到。不要修改支付模块。",
		strings.Repeat("我先查看一下相关的代码和日志，然后再决定怎么处理。", 20),
		"原因是短信网关的签名过期了，我已经更新了配置，并且增加了失败重试。",
		strings.Repeat("接下来运行全部测试，确认没有别的问题。", 20),
	}
	if got := judge.Judge(judge.Case{Reply: "登录验证码收不到，因短信网关签名过期，已更新配置并加重试；勿改支付模块。", Material: material}); got != judge.Summary {
		t.Errorf("it is judged %d", got)
	}
	if judge.Judge(judge.Case{Reply: "抱歉，我无法处理这个问题，请提供相关的内容。", Material: material}) == judge.Summary {
		t.Error("a refusal passes")
	}
}

// facts returns 400 steps that each hold one, and a reply that gives those from..to.
func facts(from, to int) (c judge.Case) {
	for i := range 400 {
		c.Material = append(c.Material, fmt.Sprintf("Step %d found FACT-%03d. %s", i, i, strings.Repeat("Nothing else came of it. ", 12)))
		if from <= i && i < to {
			c.Reply += fmt.Sprintf("FACT-%03d ", i)
		}
	}
	return c
}

func TestWhereAReplyDrawsFrom(t *testing.T) {
	if got := judge.Judge(facts(397, 400)); got != judge.Continuation {
		t.Errorf("the last three steps are judged %d", got)
	}
	middleCut := facts(0, 20)
	middleCut.Reply += facts(380, 400).Reply
	for name, c := range map[string]judge.Case{"start": facts(0, 40), "end": facts(360, 400), "two ends": middleCut} {
		if reach := judge.ReachOf(c); !reach.Confined || reach.Share < 0.08 || reach.Share > 0.11 {
			t.Errorf("a tenth at the %s: %+v", name, reach)
		}
	}
	if reach := judge.ReachOf(facts(0, 400)); reach.Confined || reach.Share < 0.98 {
		t.Errorf("all of it: %+v", reach)
	}
}

func TestAnErrorThatTheHistoryQuotesIsStillNoSummary(t *testing.T) {
	const failure = "API Error 529: overloaded_error from gateway.relay-7.internal, request_id req_011CX"
	material := textsOf(read(t, "../../../testdata/sample.json"))
	material = append([]string{failure, failure, failure}, material...)
	if judge.Judge(judge.Case{Reply: failure, Material: material}) == judge.Summary {
		t.Error("it passes")
	}
}

func TestThinkingIsNotPartOfTheAnswer(t *testing.T) {
	for reply, want := range map[string]string{
		"<think>Hm.</think>\nNotes.":            "Notes.",
		" <thinking>Hm.</thinking>Notes.":       "Notes.",
		"Hm.\n</think>\n\nNotes.":               "Notes.",
		"<think>Hm.</think>":                    "",
		"<think>Hm, and so on":                  "",
		"The parser drops <think>x</think> now": "The parser drops <think>x</think> now",
	} {
		if got := judge.Answer(reply); got != want {
			t.Errorf("%q gives %q", reply, got)
		}
	}
}

func TestRealSessions(t *testing.T) {
	logs, _ := filepath.Glob(filepath.Join(logtest.Outside(t, "COMPACTX_TEST_CORPUS"), "corpus", "*.jsonl"))
	summaries := 0
	for _, log := range logs {
		t.Run(filepath.Base(log), func(t *testing.T) {
			messages := slices.DeleteFunc(read(t, log), func(m history.Message) bool { return m.Has(history.Summary) })
			for name, reply := range others {
				for _, part := range [][]history.Message{messages, messages[:len(messages)/4], messages[len(messages)/2:]} {
					if judge.Judge(judge.Case{Reply: reply, Material: textsOf(part), Instructions: []string{directive}}) == judge.Summary {
						t.Errorf("%s passes", name)
					}
				}
			}
			data, _ := os.ReadFile(log) // it has been read once
			var since []history.Message
			for i, line := range strings.Split(string(data), "\n") {
				for len(messages) > 0 && messages[0].Number <= i {
					since, messages = append(since, messages[0]), messages[1:]
				}
				if record, _ := jsontree.Parse([]byte(line)); record.Get("isCompactSummary").IsTrue() {
					c := judge.Case{Reply: record.Get("message", "content").Text(), Material: textsOf(since)}
					if verdict, reach := judge.Judge(c), judge.ReachOf(c); verdict != judge.Summary || reach.Share < 0.9 {
						t.Errorf("the agent's own summary on line %d is judged %d, with a reach of %+v", i+1, verdict, reach)
					}
					summaries, since = summaries+1, nil
				}
			}
		})
	}
	if summaries == 0 {
		t.Error("the corpus has no summaries")
	}
}
