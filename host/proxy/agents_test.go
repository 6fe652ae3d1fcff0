package proxy_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

// The captures are requests that the real agents sent.
func TestCapturedCompactionsAreRecognised(t *testing.T) {
	folder := filepath.Join(logtest.Outside(t, "COMPACTX_TEST_CORPUS"), "requests")
	for name, agent := range map[string]string{
		"claude-compact-request": "claude-code", "codex-compact-request": "codex", "codex-compact-request-remote": "codex",
		"claude-compact-request-subscription": "claude-code", "codex-compact-request-lite": "codex",
		"dsh-compact-request": "dsh", "pi-compact-request": "pi",
	} {
		data, err := os.ReadFile(filepath.Join(folder, name+".json"))
		must(t, err)
		capture, err := jsontree.Parse(data)
		must(t, err)
		header := http.Header{}
		for name, value := range capture.Get("headers").Members() {
			header.Set(name.Text(), value.Text())
		}
		for _, header := range []http.Header{header, {}} {
			r := start(t, setup{config: proxy.Config{Upstream: "/v1"}, relay: refusing(0, http.StatusRequestEntityTooLarge, "")})
			req := httptest.NewRequest(http.MethodPost, capture.Get("url").Text(), bytes.NewReader(capture.Get("body").Raw()))
			req.Header = header
			if r.proxy.ServeHTTP(httptest.NewRecorder(), req); !strings.Contains(r.log.String(), `over" agent=`+agent) {
				t.Errorf("%s with %d headers: %s", name, len(header), r.log.String())
			}
		}
	}
}

// In a box an agent talks to the proxy, the proxy to serveModel, and that to the agents' mock.
const (
	boxedProxy = "http://127.0.0.1:8098"
	boxedModel = "127.0.0.1:8097"
	boxedMock  = "127.0.0.1:8099"
	boxedFlags = "proxy --listen 127.0.0.1:8098 --upstream http://" + boxedModel + " --keep-alive 20ms"

	boxedWindow  = 50_000
	modelSummary = "MODEL-SUMMARY"
	boxedRule    = "Never touch the vendor folder."
)

// plantedFact matches what the rigs plant in the sessions that they grow.
var plantedFact = regexp.MustCompile(`MARK-[A-Z]-\d+[ab]?|\bf\d+\.go`)

// A box is a scratch folder in which a real agent runs, with only loopback, an
// empty environment and a home of its own.
type box struct {
	*testing.T
	rigs, binary, dir string
	settings          []string // variables, for the rig and for what runs in it
}

func (b box) path(name string) string { return filepath.Join(b.dir, name) }

func (b box) rig(name string) string { return filepath.Join(b.rigs, name) }

func (b box) run(program string, args ...string) string {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), program, args...)
	cmd.Env = append([]string{fmt.Sprintf("PATH=%s%c%s", b.rig("node/bin"), os.PathListSeparator, os.Getenv("PATH"))}, b.settings...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		log, _ := os.ReadFile(b.path("proxy.log"))
		b.Fatalf("%s: %v\n%.3000s\n%.3000s", program, err, out, log)
	}
	return string(out)
}

func (b box) read(name string) string {
	data, err := os.ReadFile(b.path(name))
	must(b, err)
	return string(data)
}

func (b box) write(name, text string) string {
	must(b, os.WriteFile(b.path(name), []byte(text), 0o600))
	return b.path(name)
}

func (b box) edit(name string, oldnew ...string) {
	b.write(name, strings.NewReplacer(oldnew...).Replace(b.read(name)))
}

// find returns the one file that a pattern matches.
func (b box) find(pattern string) string {
	found, _ := filepath.Glob(b.path(pattern))
	if len(found) != 1 {
		b.Fatalf("%s matches %v", pattern, found)
	}
	return found[0]
}

// sidecar returns a script that runs the model and the proxy.
func (b box) sidecar(window int) string {
	self, err := os.Executable()
	must(b, err)
	return b.write("proxy.sh", fmt.Sprintf("exec env %s=%s %s %s %s --context-window %d 2>%s",
		modelLogVariable, b.path("model.jsonl"), self, b.binary, boxedFlags, window, b.path("proxy.log")))
}

// prepare writes the agents' settings, which point at the proxy. Codex is left to choose its model.
func (b box) prepare() {
	b.run(b.rig("agents/box.sh"), b.dir, "true")
	b.edit("home/.codex/config.toml", "8099", "8098", "model = ", "# model = ")
	b.edit("home/.pi/agent/models.json", "8099", "8098")
}

// drive gives steps to Claude Code, Codex or pi, which reach the mock through the proxy.
func (b box) drive(window int, settings []string, steps ...string) string {
	const script = `sh "$0" & p=$!; until grep -qs listening ../proxy.log; do sleep .1; done; node "$O/drive.mjs" "$@"; rc=$?; kill $p; wait $p && exit $rc`
	b.write("proxy.log", "")
	return b.run(b.rig("agents/box.sh"), slices.Concat([]string{b.dir, "LIMIT=300", "ANTHROPIC_BASE_URL=" + boxedProxy},
		b.settings, settings, []string{"sh", "-c", script, b.sidecar(window)}, steps)...)
}

// A mode is how the proxy finds out that a compaction is too large.
type mode struct {
	name   string
	window int // that the proxy is told
	relay  bool
}

// The first two show what the agent sent, as they pass it through.
var modes = []mode{{"overflow", 10 * boxedWindow, false}, {"404", 10 * boxedWindow, true}, {"window", boxedWindow, false}}

// A realAgent is a way to run an agent.
type realAgent struct {
	grow     func(b box)
	compact  func(b box, m mode) (output string) // and then send "PROBE"
	log      string
	settings []string
	pinned   string // is in its next request too, though the model never writes it
	done     string // is in the output if the agent took the summary
	summary  string // is in its next request then
}

func driven(name string, turns int, configure func(box), session func(box) string, done, summary string) realAgent {
	return realAgent{
		log: "req.jsonl", done: done, summary: summary, pinned: "<typed>" + boxedRule,
		grow: func(b box) {
			b.prepare()
			configure(b)
			b.drive(0, []string{"NOBODY=1"}, name, "-", boxedRule, fmt.Sprint("grow:", turns))
		},
		compact: func(b box, m mode) string {
			settings := []string{fmt.Sprint("WINDOW=", boxedWindow), "OPENAI_API_KEY=dummy", "CODEX_API_KEY=dummy"}
			if m.relay {
				settings = append(settings, "OVERFLOW=relay")
			}
			return b.drive(m.window, settings, name, session(b), "/compact", "PROBE")
		},
	}
}

func sessionID(pattern string) func(box) string {
	return func(b box) string {
		name := strings.TrimSuffix(b.find(pattern), ".jsonl")
		return name[len(name)-36:]
	}
}

func (a realAgent) with(change func(*realAgent)) realAgent {
	change(&a)
	return a
}

func piSettings(provider, model string, keep int) string {
	return fmt.Sprintf(`{"defaultProvider":%q,"defaultModel":%q,"enableInstallTelemetry":false,"compaction":{"enabled":false,"keepRecentTokens":%d}}`, provider, model, keep)
}

const newerPi = "PI=pi-next"

func piOn(provider, model string) realAgent {
	// pi cuts tool results short for its compaction, so its session has to be larger.
	return driven("pi", 68, func(b box) {
		b.write("home/.pi/agent/settings.json", piSettings(provider, model, 20_000))
	}, func(b box) string { return b.find("home/.pi/agent/sessions/*/*.jsonl") }, `"command":"compact","success":true`, modelSummary)
}

const claudeSessions, codexSessions = "home/.claude/projects/*/*.jsonl", "home/.codex/sessions/*/*/*/*.jsonl"

var realAgents = map[string]realAgent{
	"claude": driven("claude", 15, func(box) {}, sessionID(claudeSessions), "compact_boundary", modelSummary),
	"codex":  driven("codex", 16, func(box) {}, sessionID(codexSessions), `/compact => "completed"`, modelSummary),
	"codex-encrypted": driven("codex", 16, func(b box) {
		b.edit("home/.codex/config.toml", `name = "mock"`, "name = \"OpenAI\"\nsupports_websockets = true")
	}, sessionID(codexSessions), `/compact => "completed"`, "MOCK-OPAQUE").with(func(a *realAgent) { a.pinned = "" }),
	"pi":           piOn("mock", "mock-1"),
	"pi-anthropic": piOn("mocka", "mock-a"),
	"pi-next":      piOn("mock", "mock-1").with(func(a *realAgent) { a.settings = []string{newerPi} }),
	"dsh": {
		log: "wire.jsonl", done: `/compact {"kind":"success"`, summary: modelSummary, pinned: "<typed>",
		grow: func(b box) {
			b.run(b.rig("node/bin/node"), b.rig("dsh/gen.mjs"), b.path("home/.dsh/sessions"), b.path("app"), "0.9")
		},
		compact: func(b box, m mode) string {
			status := "400"
			if m.relay {
				status = "404"
			}
			b.write("wire.jsonl", "")
			return b.run(b.rig("dsh/run.sh"), b.dir, "SID=session-bench", "RESUME=1", `STEPS=["/compact","PROBE"]`, "LIMIT=300",
				"SIDECAR=sh "+b.sidecar(m.window), "DEEPSEEK_BASE_URL="+boxedProxy, fmt.Sprint("WINDOW=", 4*boxedWindow), "MODE="+status,
				"--", "--profile", "headless", "--patch", "../driver.yml", "x")
		},
	},
}

// Each real agent compacts a session of three windows, against a mock provider.
func TestRealAgents(t *testing.T) {
	rigs := logtest.Outside(t, "COMPACTX_TEST_RIGS")
	binary := buildBinary(t)
	for name, agent := range realAgents {
		t.Run(name, func(t *testing.T) {
			b := box{t, rigs, binary, t.TempDir(), agent.settings}
			agent.grow(b)
			b.run("cp", "-a", b.path("home"), b.path("grown"))
			sent := map[string]bool{}
			for _, m := range modes {
				must(t, os.RemoveAll(b.path("home")))
				b.run("cp", "-a", b.path("grown"), b.path("home"))
				if output := agent.compact(b, m); !strings.Contains(output, agent.done) {
					t.Fatalf("%s: %s\n%s", m.name, output, b.read("proxy.log"))
				}
				agent.check(b, m, sent)
			}
		})
	}
	for name, story := range map[string]func(box){"twice": compactsTwice, "subscription": compactsOnASubscription, "split turn": splitsATurn} {
		t.Run(name, func(t *testing.T) {
			b := box{T: t, rigs: rigs, binary: binary, dir: t.TempDir()}
			b.prepare()
			story(b)
		})
	}
}

// lastRequest returns the last that an agent sent to its mock.
func (b box) lastRequest() string {
	log := strings.TrimSpace(b.read("req.jsonl"))
	return log[strings.LastIndexByte(log, '\n')+1:]
}

func compactsTwice(b box) {
	b.write("home/.pi/agent/settings.json", piSettings("mock", "mock-1", 20_000))
	for name, grow := range map[string]string{"claude": "grow:6", "codex": "grow:5", "pi": "grow:26"} {
		b.drive(boxedWindow, nil, name, "-", boxedRule, grow, "/compact", grow, "/compact", "PROBE")
		if log := b.read("proxy.log"); strings.Count(log, "answering with the summary") < 2 || !strings.Contains(b.lastRequest(), "<typed>"+boxedRule) {
			b.Errorf("%s lost the rule: %s", name, log)
		}
	}
}

func compactsOnASubscription(b box) {
	b.settings = []string{"ANTHROPIC_API_KEY=", "CLAUDE_CODE_OAUTH_TOKEN=" + mockprovider.SubscriptionToken}
	b.drive(0, nil, "claude", "-", boxedRule, "grow:6")
	session, limited := sessionID(claudeSessions)(b), fmt.Sprint("WINDOW=", boxedWindow)
	if output := b.drive(0, []string{limited}, "claude", session, "/compact"); !strings.Contains(output, "subscription-token") || b.read("model.jsonl") != "" {
		b.Errorf("%s\n%s", output, b.read("proxy.log"))
	}
	output := b.drive(0, []string{limited, "COMPACTX_PROVIDER=extractive"}, "claude", session, "/compact", "PROBE")
	if !strings.Contains(output, "compact_boundary") || !strings.Contains(b.lastRequest(), "<typed>"+boxedRule) || b.read("model.jsonl") != "" {
		b.Errorf("%s\n%s", output, b.read("proxy.log"))
	}
}

func splitsATurn(b box) {
	b.settings = []string{newerPi}
	b.write("home/.pi/agent/settings.json", piSettings("mock", "mock-1", 500))
	var prompt strings.Builder
	for i := range 25 {
		fmt.Fprintf(&prompt, "MARK-U-%d %s ", i, turnText(i))
	}
	output := b.drive(boxedWindow/2, nil, "pi", "-", "BIG "+prompt.String()+"TOOLS 1", "/compact")
	final := b.read("model.jsonl")[max(0, strings.LastIndex(b.read("model.jsonl"), "Notes on part")):]
	if !strings.Contains(output, `"command":"compact","success":true`) || !strings.Contains(final, `\n\n# Instructions\n`) {
		b.Errorf("%s\n%s", output, b.read("proxy.log"))
	}
}

// check reads the logs of the model and the mock. sent gathers the facts that the agent sent.
func (a realAgent) check(b box, m mode, sent map[string]bool) {
	records, err := jsontree.ParseAll([]byte(b.read("model.jsonl") + b.read(a.log)))
	must(b, err)
	read := map[string]bool{}
	var calls, refused, size int
	var next jsontree.Value
	for _, record := range records {
		over, own := record.Get("over").IsTrue(), record.Get("headers", "x-compactx").Text() != ""
		for _, fact := range plantedFact.FindAllString(string(record.Get("body").Raw()), -1) {
			sent[fact] = sent[fact] || over && !own
			read[fact] = read[fact] || own && !over
		}
		switch {
		case record.Get("headers", "upgrade").Exists():
			b.Errorf("%s: a WebSocket got past the proxy", m.name)
		case own && over:
			refused++
		case own:
			calls++
		case over:
			size = max(size, len(record.Get("body").Raw())/4)
		case bytes.Contains(record.Get("body").Raw(), []byte("PROBE")):
			next = record
		}
	}
	count := 0
	for fact, was := range sent {
		if was && !read[fact] {
			b.Errorf("%s: %s never reached the summariser", m.name, fact)
		} else if was {
			count++
		}
	}
	if count == 0 || m.window != boxedWindow && size < 3*boxedWindow || !bytes.Contains(next.Get("body").Raw(), []byte(a.summary)) ||
		!bytes.Contains(next.Get("body").Raw(), []byte(a.pinned)) {
		b.Errorf("%s: %d facts in %d tokens, and the next request was %.300s\n%s", m.name, count, size, next.Raw(), b.read("proxy.log"))
	}
	b.Logf("%s, on %s: %d tokens passed through; %d facts read in %d calls, and %d calls refused", m.name, next.Get("body", "model").Text(), size, count, calls, refused)
}
