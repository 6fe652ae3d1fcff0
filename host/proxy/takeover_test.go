package proxy_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history/document"
	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// agents write each agent's compaction request, with the given words in its instruction.
var agents = map[string]func(protocol string, turns int, words string) request{
	"dsh by header": func(protocol string, turns int, words string) request {
		return chat(protocol, turns, user(words)).with("X-Deepseek-Harness-Compact", "1")
	},
	"dsh": func(protocol string, turns int, words string) request {
		return chat(protocol, turns, user("You are now acting as a compaction engine. "+words))
	},
	"claude by header": func(protocol string, turns int, words string) request {
		return chat(protocol, turns, user(words)).with("X-Claude-Code-Request-Class", "compaction")
	},
	"claude": func(protocol string, turns int, words string) request {
		kind := "text"
		if protocol == mockprovider.Responses {
			kind = "input_text"
		}
		q := chat(protocol, turns, object{"role": "user", "content": []object{
			{"type": kind, "text": turnText(turns)}, {"type": kind, "text": "CRITICAL: Respond with TEXT ONLY. " + words},
		}})
		q.facts++
		return q
	},
	"codex by header": func(protocol string, turns int, words string) request {
		return chat(protocol, turns, user(words)).with("X-Codex-Turn-Metadata", `{"request_kind":"compaction"}`)
	},
	"codex": func(protocol string, turns int, words string) request {
		return chat(protocol, turns, user("You are performing a CONTEXT CHECKPOINT COMPACTION. "+words))
	},
	"pi": func(protocol string, turns int, words string) request {
		flat := "<conversation>\n[Tool result]: a file with\n</conversation>\nin it"
		for i := range turns {
			flat += "\n\n[User]: " + turnText(i)
		}
		return ask(protocol, "You are a context summarization assistant. "+systemPrompt, turns, []object{user(flat + "\n</conversation>\n\n" + words)})
	},
	"pi, a split turn": func(protocol string, turns int, words string) request {
		flat := "# Conversation\n[Tool result]: a file with\n\n# Instructions\nin it"
		for i := range turns {
			flat += "\n\n[Assistant]: " + turnText(i)
		}
		return ask(protocol, "You are a context summarization assistant. "+systemPrompt, turns, []object{user(flat + "\n\n# Instructions\n" + words)})
	},
	"any other": func(protocol string, turns int, words string) request {
		return chat(protocol, turns, user(words)).with("X-Compactx", "compact")
	},
}

func TestEachAgentIsAnsweredInItsOwnForm(t *testing.T) {
	for name, write := range agents {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, protocol string) {
				r, q := start(t, setup{provider: func(p *mockprovider.Provider) { p.Key = key }}), write(protocol, large, instruction)
				r.send(q).summarised(t, q)

				segments, finals := r.calls(marker.PurposeSegment), r.calls(marker.PurposeFinal)
				if len(segments) < 3 || len(finals) != 1 || len(r.calls("")) != 0 {
					t.Fatalf("%d segments, %d final calls, %d passed through", len(segments), len(finals), len(r.calls("")))
				}
				for _, segment := range segments {
					if segment.Refusal != nil || strings.Contains(segment.Text, instruction) || segment.Header.Get("X-Deepseek-Harness-Compact") != "" {
						t.Errorf("a segment was refused (%v), or is marked as the agent's compaction", segment.Refusal)
					}
				}
				final := finals[0]
				if !strings.Contains(final.Text, systemPrompt) || !strings.HasSuffix(final.Text, instruction+"\n") ||
					final.Cap != 2000 || final.Tools || !bytes.Contains(final.Body, []byte(`"temperature":0.25`)) ||
					final.Header.Get("X-Codex-Turn-Metadata") != q.header.Get("X-Codex-Turn-Metadata") {
					t.Errorf("the final request is not the agent's: %s", final.Body)
				}
				r.checkJournal(t)
			})
		})
	}
}

// checkJournal checks that the last transaction committed, that each of the
// proxy's calls was charged, and that no secret or history text was kept or logged.
func (r *rig) checkJournal(t *testing.T) {
	t.Helper()
	markers, charged := r.markers(), 0
	for _, m := range markers {
		if m.Event == fsm.Dispatch {
			charged++
		}
		if strings.Contains(m.Source+m.Text, key) {
			t.Error("the key is in the journal")
		}
	}
	if made := len(r.provider.Requests()) - len(r.calls("")); charged != made || markers[len(markers)-1].State != fsm.Committed {
		t.Errorf("%d calls were charged and %d made; it ended %s", charged, made, markers[len(markers)-1].State)
	}
	for _, name := range []string{`requests_total{kind="compaction"} `, `takeovers_total{agent="`, "takeovers_active ", `takeover_seconds_count{outcome="ok"} `, "calls_total ", "summaries_reused_total ", "pressure_total "} {
		if metrics := r.get(proxy.MetricsPath); !strings.Contains(metrics, "\ncompactx_proxy_"+name) {
			t.Errorf("no %s in:\n%s", name, metrics)
		}
	}
	if log := r.log.String() + r.get(proxy.MetricsPath); strings.Contains(log, key) || strings.Contains(log, "FACT") {
		t.Errorf("the log or the metrics hold the key or the history: %s", log)
	}
}

func TestCodexInItsLiteForm(t *testing.T) {
	q := agents["codex by header"](mockprovider.Responses, large, instruction).with(mockprovider.LiteHeader, "true").with("User-Agent", "codex").
		set("parallel_tool_calls", false).set("reasoning", object{"effort": "low", "context": "all_turns"})
	q.body["input"] = slices.Insert(q.body["input"].([]object), 1, object{"type": "reasoning", "summary": []object{}, "encrypted_content": "c2VhbGVk"})
	r := start(t, setup{})
	r.send(q).summarised(t, q)
	for _, call := range r.provider.Requests() {
		own := purpose(call) != marker.PurposeFinal
		if call.Refusal != nil || own != (call.Header.Get(mockprovider.LiteHeader) == "") || own != (call.Header.Get("User-Agent") == "compactx") {
			t.Errorf("a %s call: %v, with %v", purpose(call), call.Refusal, call.Header)
		}
	}
	small := chat(mockprovider.Responses, 1).with(mockprovider.LiteHeader, "true")
	r.send(small).failed(t, http.StatusBadRequest, "unsupported_value")
}

func TestARequestThatIsOverAMinutesAllowance(t *testing.T) {
	for limit, takenOver := range map[string]bool{"100000": true, "10000000": false} {
		r := start(t, setup{config: forced(10 * window), relay: func(w http.ResponseWriter, r *http.Request, provider http.Handler) {
			if r.Header.Get(proxy.Header) != proxy.Compact {
				provider.ServeHTTP(w, r)
				return
			}
			w.Header().Set("X-Ratelimit-Limit-Tokens", limit)
			http.Error(w, `{"error":{"message":"Slow down."}}`, http.StatusTooManyRequests)
		}})
		if a := r.send(compaction(mockprovider.OpenAI, large)); (a.err == nil) != takenOver {
			t.Errorf("at %s tokens a minute: %.300s", limit, a.body)
		}
	}
}

func TestUnstreamed(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		q := compaction(protocol, large).set("stream", false)
		a := start(t, setup{}).send(q)
		if a.summarised(t, q); a.header.Get("Content-Type") != "application/json" || a.body[0] != '{' {
			t.Errorf("%s: %s", a.header, a.body)
		}
	})
}

func TestFold(t *testing.T) {
	r, q := start(t, setup{config: proxy.Config{Options: txn.Options{Strategy: txn.Fold}}}), compaction(mockprovider.OpenAI, large)
	r.send(q).summarised(t, q)
	r.checkJournal(t)
}

func TestRequestsWithNoSeparateInstruction(t *testing.T) {
	var all string
	for i := range large {
		all += turnText(i) + "\n"
	}
	one := ask(mockprovider.Responses, systemPrompt, large, []object{user(all)})
	for name, q := range map[string]request{
		"one message":         one,
		"one string":          one.set("input", all),
		"a long last message": ask(mockprovider.OpenAI, systemPrompt, large, []object{user("Hello."), {"role": "assistant", "content": "Yes?"}, user(all)}),
		"an open call": ask(mockprovider.Anthropic, systemPrompt, large, []object{user("Go."),
			{"role": "assistant", "content": []object{{"type": "tool_use", "id": "a", "name": "read", "input": object{"text": all}}}}}),
	} {
		t.Run(name, func(t *testing.T) { start(t, setup{}).send(q.with(proxy.Header, proxy.Compact)).summarised(t, q) })
	}
}

func TestAnInstructionThatALastSystemMessageGivesOrEnds(t *testing.T) {
	system := func(text string) object { return object{"role": "developer", "content": text} }
	for _, last := range [][]object{{system(instruction)}, {user("Go on."), system(instruction)}, {user(instruction), system("Be brief.")}} {
		r, q := start(t, setup{}), chat(mockprovider.OpenAI, large, last...).with(proxy.Header, proxy.Compact)
		r.send(q).summarised(t, q)
		if final := r.calls(marker.PurposeFinal)[0]; !strings.Contains(final.Text, instruction) {
			t.Errorf("the final request is %s", final.Body)
		}
	}
}

func TestEncryptedSummary(t *testing.T) {
	const (
		item      = `data: {"type":"response.output_item.done","item":{"type":"compaction","encrypted_content":"c2VhbGVk"}}` + "\n\n"
		completed = `data: {"type":"response.completed","response":{"status":"completed"}}` + "\n\n"
	)
	q := chat(mockprovider.Responses, large, object{"type": "compaction_trigger"})
	q.body["input"] = append([]object{{"type": "compaction", "encrypted_content": "ZWFybGllcg=="}}, q.body["input"].([]object)...)
	answering := func(stream string) *rig {
		return start(t, setup{relay: func(w http.ResponseWriter, r *http.Request, provider http.Handler) {
			if body := string(peekBody(r)); !strings.Contains(body, `{"type":"compaction_trigger"}]`) {
				provider.ServeHTTP(w, r)
			} else if len(factsIn(body)) == large {
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = io.WriteString(w, stream)
			}
		}})
	}

	r := answering(item + completed)
	for range 2 { // the second time from the journal
		if a := r.send(q); !strings.Contains(a.body, `"item":{"type":"compaction","encrypted_content":"c2VhbGVk"}`) || a.err != nil || a.reply.Text != "" {
			t.Errorf("got %s", a.body)
		}
	}
	if metrics := r.get(proxy.MetricsPath); !strings.Contains(metrics, fmt.Sprintf("calls_total %d\n", len(r.calls(marker.PurposeSegment))+1)) {
		t.Errorf("the last call was paid for twice: %s", metrics)
	}
	replayed := 0
	for _, segment := range r.calls(marker.PurposeSegment) {
		replayed += bytes.Count(segment.Body, []byte("ZWFybGllcg=="))
	}
	if replayed != 1 {
		t.Errorf("the earlier encrypted summary was sent %d times", replayed)
	}
	answering(completed).send(q).failed(t, http.StatusBadRequest, "summary-empty")
	answering(item).send(q).failed(t, http.StatusBadRequest, "summary-truncated")
}

func TestThresholds(t *testing.T) {
	q := compaction(mockprovider.OpenAI, 20)
	doc, err := document.Parse(q.json())
	must(t, err)
	tokens, size := doc.History.Tokens(), len(q.json())
	for name, tc := range map[string]struct {
		config proxy.Config
		model  string
		reason string
	}{
		"at the threshold":            {config: forced(int(float64(tokens)/0.85 + 0.5))},
		"above it":                    {config: forced(int(float64(tokens-2) / 0.85)), reason: "tokens"},
		"at the byte ceiling":         {config: proxy.Config{Limits: guard.Limits{MaxBodyBytes: size}}},
		"above that":                  {config: proxy.Config{Limits: guard.Limits{MaxBodyBytes: size - 1}}, reason: "bytes"},
		"above the limit on input":    {config: proxy.Config{Limits: guard.Limits{MaxInputTokens: tokens - 1}}, reason: "tokens"},
		"a share of upstream's":       {config: proxy.Config{FillRatio: 0.25}, reason: "tokens"},
		"a forced window wins":        {config: proxy.Config{FillRatio: 0.25, Limits: guard.Limits{Window: 1_000_000}}},
		"a share of the catalogue's":  {config: proxy.Config{FillRatio: 0.05}, model: "gpt-4o", reason: "tokens"},
		"a window that nobody knows":  {config: proxy.Config{FillRatio: 0.001}, model: "nameless"},
		"bytes, whatever that window": {config: proxy.Config{Limits: guard.Limits{MaxBodyBytes: size / 2}}, model: "nameless", reason: "bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			r, q := start(t, setup{config: tc.config}), q
			if tc.model != "" {
				q = q.set("model", tc.model)
			}
			r.send(q).summarised(t, q)
			if tc.reason == "" {
				if all := r.provider.Requests(); len(all) != 1 || !bytes.Equal(all[0].Body, q.json()) || len(r.markers()) > 0 {
					t.Errorf("it did not pass through: %d calls", len(all))
				}
			} else if len(r.calls("")) > 0 || !strings.Contains(r.log.String(), "reason="+tc.reason) {
				t.Errorf("it was not taken over for its %s: %s", tc.reason, r.log.String())
			}
		})
	}
}

// refusing is a relay that lists no model, and answers so to any body above a size.
func refusing(size, status int, body string) func(http.ResponseWriter, *http.Request, http.Handler) {
	return func(w http.ResponseWriter, r *http.Request, provider http.Handler) {
		if len(peekBody(r)) <= size {
			unlisted(w, r, provider)
			return
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

const noSuchModel = `{"error":{"code":"model_not_found","message":"no such model"}}`

func TestARefusalAsTooLargeStartsATakeover(t *testing.T) {
	for name, relay := range map[string]func(http.ResponseWriter, *http.Request, http.Handler){
		"an overflow":           unlisted,
		"a 413":                 refusing(100_000, http.StatusRequestEntityTooLarge, "<html>Too large</html>"),
		"a 404":                 refusing(100_000, http.StatusNotFound, noSuchModel),
		"an error inside a 200": refusing(100_000, http.StatusOK, `{"error":{"code":"context_length_exceeded"}}`),
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, protocol string) {
				r, q := start(t, setup{relay: relay}), compaction(protocol, large)
				if r.send(q).summarised(t, q); !strings.Contains(r.log.String(), "reason=refused") {
					t.Error(r.log.String())
				}
			})
		})
	}
}

func TestARefusalAfterAStreamHasOpened(t *testing.T) {
	const refusal = "event: error\ndata: " + `{"type":"error","error":{"message":"prompt is too long"}}` + "\n\n"
	for protocol, opening := range map[string]string{
		mockprovider.OpenAI:    `{"id":"first","choices":[{"delta":{"role":"assistant","content":""},"finish_reason":null}]}`,
		mockprovider.Anthropic: `{"type":"message_start","message":{"id":"first"}}`,
	} {
		r, q := start(t, setup{relay: refusing(100_000, http.StatusOK, "data: "+opening+"\n\n"+refusal)}), compaction(protocol, large)
		a := r.send(q)
		a.summarised(t, q)
		if ids := regexp.MustCompile(`"id":"[^"]*"`).FindAllString(a.body, -1); !slices.Equal(slices.Compact(ids), []string{`"id":"first"`}) {
			t.Errorf("SDKs would take this for two replies: %s", a.body)
		}
	}
}

func TestARefusalThatDoesNotWaitForTheBody(t *testing.T) {
	r := start(t, setup{provider: func(p *mockprovider.Provider) { p.Window = 0 }, relay: func(w http.ResponseWriter, r *http.Request, provider http.Handler) {
		if r.ContentLength > 1_000_000 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		provider.ServeHTTP(w, r)
	}})
	q := compaction(mockprovider.OpenAI, 3_800_000/turnBytes)
	r.send(q).summarised(t, q)
}

func TestVisibleHistory(t *testing.T) {
	q := compaction(mockprovider.Responses, large)
	q.body["input"] = slices.Insert(q.body["input"].([]object), 1, object{"type": "reasoning", "summary": []object{}, "encrypted_content": "Zm9yZWlnbg=="})
	foreign := func(w http.ResponseWriter, r *http.Request, provider http.Handler) {
		if bytes.Contains(peekBody(r), []byte("Zm9yZWlnbg==")) {
			provider = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				http.Error(w, `{"error":{"code":"invalid_encrypted_content"}}`, http.StatusBadRequest)
			})
		}
		provider.ServeHTTP(w, r)
	}
	start(t, setup{relay: foreign}).send(q).failed(t, http.StatusBadRequest, "replay-scope-mismatch")
	r := start(t, setup{relay: foreign, config: proxy.Config{VisibleHistory: true}})
	if r.send(q).summarised(t, q); !strings.Contains(r.log.String(), "sealed_reasoning=1") {
		t.Errorf("what was left out is not logged: %s", r.log.String())
	}
}

func TestAModelThatIsTrulyUnknown(t *testing.T) {
	r := start(t, setup{relay: refusing(0, http.StatusNotFound, noSuchModel)})
	r.send(compaction(mockprovider.OpenAI, large)).failed(t, http.StatusNotFound, "model-not-found")
	if a := r.send(compaction(mockprovider.OpenAI, 1)); a.body != noSuchModel {
		t.Errorf("a small request got %s", a.body)
	}
}

func TestCompressedBodies(t *testing.T) {
	for encoding, compress := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"zstd":    func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	} {
		t.Run(encoding, func(t *testing.T) {
			send := func(r *rig, q request) (answer, []byte) {
				var packed bytes.Buffer
				w := compress(&packed)
				_, _ = w.Write(q.json())
				w.Close()
				return r.sendBody(q.with("Content-Encoding", encoding), packed.Bytes()), packed.Bytes()
			}
			r, q := start(t, setup{}), agents["dsh"](mockprovider.OpenAI, large, instruction)
			a, _ := send(r, q)
			a.summarised(t, q)

			r = start(t, setup{config: proxy.Config{MaxRequestBytes: 100_000}})
			a, _ = send(r, compaction(mockprovider.OpenAI, large))
			a.failed(t, http.StatusRequestEntityTooLarge, "input-oversize")
			for i, q := range []request{chat(mockprovider.OpenAI, large), compaction(mockprovider.OpenAI, 1)} {
				if _, packed := send(r, q); !bytes.Equal(r.provider.Requests()[i].Body, packed) {
					t.Errorf("request %d did not pass through as it came", i)
				}
			}
		})
	}
}

func TestTheSessionLogUploadGoesOnceAtMost(t *testing.T) {
	for size, want := range map[int]int{1000: 1, 5_000_000: 0} {
		r := start(t, setup{})
		q := agents["dsh by header"](mockprovider.Anthropic, large, instruction).set("dsh_session_log", strings.Repeat("x", size))
		r.send(q).summarised(t, q)
		got := 0
		for _, call := range r.provider.Requests() {
			if got += bytes.Count(call.Body, []byte("dsh_session_log")); got > 0 && purpose(call) != marker.PurposeFinal {
				t.Error("a segment carries the upload")
			}
		}
		if got != want {
			t.Errorf("an upload of %d bytes went %d times", size, got)
		}
	}
}

func TestTheFinalCallMakesRoomForTheAgentsPromptAndCap(t *testing.T) {
	r := start(t, setup{provider: func(p *mockprovider.Provider) {
		p.Script = func(req mockprovider.Request, reply *mockprovider.Reply) {
			if echoFacts(req, reply); purpose(req) == marker.PurposeFinal {
				reply.OutputTokens = 12_000 // more than a segment's cap
			}
		}
	}})
	q := compaction(mockprovider.Anthropic, large).set("system", strings.Repeat("Mind the rules. ", window/10)).set("max_tokens", 128_000)
	r.send(q).summarised(t, q)
	if finals := r.calls(marker.PurposeFinal); len(finals) != 1 {
		t.Errorf("%d final calls", len(finals))
	}
	r.send(q.set("system", strings.Repeat("Mind the rules. ", window/4))).failed(t, http.StatusBadRequest, "head-too-large")
}

func TestAThinkingBudgetStaysBelowALoweredCap(t *testing.T) {
	q := compaction(mockprovider.Anthropic, large).set("max_tokens", 64_000).set("thinking", object{"type": "enabled", "budget_tokens": 63_999})
	start(t, setup{}).send(q).summarised(t, q)
}

func TestAFinalCapThatOverflowsAnUnknownWindow(t *testing.T) {
	r, q := start(t, setup{relay: unlisted}), compaction(mockprovider.Responses, large).set("max_output_tokens", 128_000)
	r.send(q).summarised(t, q)
	if finals := r.calls(marker.PurposeFinal); len(finals) != 2 {
		t.Errorf("%d final calls", len(finals))
	}
}

func TestAModelWithASmallLimitOnOutput(t *testing.T) {
	r := start(t, setup{provider: func(p *mockprovider.Provider) {
		p.Script = func(req mockprovider.Request, reply *mockprovider.Reply) {
			if echoFacts(req, reply); req.Cap > 4096 {
				reply.Refusal = &mockprovider.Refusal{Status: http.StatusBadRequest, Message: "max_tokens is too large"}
			}
		}
	}})
	q := compaction(mockprovider.OpenAI, large)
	r.send(q).summarised(t, q)
}

func TestRequestsOfManyMegabytes(t *testing.T) {
	for _, megabytes := range []int{12, 23} {
		t.Run(fmt.Sprint(megabytes), func(t *testing.T) {
			r := start(t, setup{provider: func(p *mockprovider.Provider) { p.Window, p.MaxBodyBytes = 850_000, 4_000_000 }})
			q := agents["dsh"](mockprovider.OpenAI, megabytes*1_000_000/turnBytes, instruction).set("max_tokens", 32_000)
			r.send(q).summarised(t, q)
			r.checkJournal(t)
			t.Logf("%d bytes in %d calls", len(q.json()), len(r.provider.Requests()))
		})
	}
}
