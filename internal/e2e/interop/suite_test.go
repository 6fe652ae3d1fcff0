package interop

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

// An agent says how to drive one real program. Each file beside this one adds one.
type agent struct {
	name     string
	protocol string // that it speaks to its mock
	window   int    // in the mock's tokens, of four bytes each
	// newer is a setting that chooses its newer release, or a model that changes its requests.
	newer string
	// movesContext is set if it sends injected text in other places than the log
	// has it, and with other tags around it.
	movesContext bool

	// grow has the agent write a session of three windows, with facts such as
	// MARK-U-1 in it, and returns its last request.
	grow func(b box) request
	// resume starts the agent on a session, with the window enforced, and takes
	// steps: a prompt, "/compact", or "grow:N" for N large turns.
	resume func(b box, s session, steps ...string) []request

	// corpus matches its real sessions in the corpus.
	corpus string
	// install copies a real session into the box, and returns the copy's path.
	install func(b box, path string) string
	// sends returns what the agent would send from a log, which it leaves alone.
	sends func(b box, path string) view
}

var agents []agent

type session struct{ id, path string }

// A request is one that an agent made of its mock.
type request struct {
	body       jsontree.Value
	compaction bool
	overflowed bool
}

// A view is the history that an agent would send.
type view struct {
	text     string // holds the text of each message, in order
	messages int    // or -1, if the agent merges or adds some
}

func eachAgent(t *testing.T, test func(*testing.T, agent)) {
	for _, a := range agents {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			test(t, a)
		})
	}
}

var fact = regexp.MustCompile(`MARK-[A-Z]-\d+[ab]?`)

func facts(text []byte) []string {
	return slices.Compact(slices.Sorted(slices.Values(fact.FindAllString(string(text), -1))))
}

func TestASessionOfThreeWindowsIsRescued(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	rescue := func(t *testing.T, a agent, settings ...string) {
		b := newBox(t)
		b.settings = settings
		before := a.grow(b).body.Raw()
		listed := b.compactx("sessions").Get("sessions")
		s := session{listed.First().Get("id").Text(), listed.First().Get("path").Text()}
		if len(before)/4 < 3*a.window || length(listed) != 1 || !listed.First().Get("agent").Is(a.name) {
			t.Fatalf("a session of %d tokens, listed as %s", len(before)/4, listed.Raw())
		}
		original := b.read(s.path)

		summariser := &mockprovider.Provider{Window: a.window, Count: mockprovider.PerBytes(4)}
		window := strconv.Itoa(a.window)
		report := b.compactx("compact", s.id, "--in-place", "--closed", "--target-window", window, "--context-window", window,
			"--provider", mockprovider.OpenAI, "--model", "mock", "--base-url", summariser.Start(t, mockprovider.OpenAI))
		if !report.Get("state").Is("committed") || report.Get("resume").Text() == "" || !bytes.HasPrefix(b.read(s.path), original) {
			t.Fatalf("no commit, no command to resume with, or existing bytes changed: %s", report.Raw())
		}
		header := history.CheckpointHeader(uuid.MustParse(report.Get("id").Text()))
		shown := b.compactx("show", s.id)
		if length(shown.Get("messages")) < 3 {
			t.Fatal("no tail was kept")
		}

		var after []byte
		for _, prompt := range []string{"PROBE one", "PROBE two"} {
			requests := a.resume(b, s, prompt)
			if len(requests) != 1 || requests[0].compaction || requests[0].overflowed {
				t.Fatalf("%s: %d requests, or one that compacts or overflows", prompt, len(requests))
			}
			after = requests[0].body.Raw()
			expectSent(t, shown, view{allText(requests[0].body), -1})
			if text := allText(requests[0].body); !strings.Contains(text, header) || !strings.Contains(text, "PROBE one") {
				t.Errorf("%s: the checkpoint or an earlier prompt is not sent", prompt)
			}
			if err := mockprovider.Accept(a.protocol, after, 0); err != nil {
				t.Errorf("%s: %v", prompt, err)
			}
		}

		var read []byte
		for _, r := range summariser.Requests() {
			read = append(read, r.Text...)
		}
		for m := range shown.Get("messages").Items() {
			if !m.Get("parts").First().Get("kind").Is("checkpoint") {
				read = append(read, m.Raw()...)
			}
		}
		planted, reached := facts(before), facts(read)
		if lost := slices.DeleteFunc(slices.Clone(planted), func(f string) bool { return slices.Contains(reached, f) }); len(planted) < 20 || len(lost) > 0 {
			t.Errorf("of %d facts, these reached neither the summariser nor the tail: %v", len(planted), lost)
		}
		t.Logf("%d tokens became %d, in %d calls that read %d facts", len(before)/4, len(after)/4, len(summariser.Requests()), len(planted))

		own := a.resume(b, s, "grow:2", "/compact", "PROBE three")
		if !slices.ContainsFunc(own, func(r request) bool { return r.compaction }) || slices.ContainsFunc(own, func(r request) bool { return r.overflowed }) {
			t.Fatal("the agent's own compaction was not made, or overflowed")
		}
		last := allText(own[len(own)-1].body)
		if first := b.compactx("show", s.id).Get("messages").First(); first.Get("parts").First().Get("kind").Is("checkpoint") {
			t.Error("the agent's own summary has not replaced ours")
		}
		if !strings.Contains(last, "PROBE three") {
			t.Error("the agent does not go on after its own compaction")
		}
	}
	eachAgent(t, func(t *testing.T, a agent) {
		if rescue(t, a); a.newer != "" {
			t.Run(a.newer, func(t *testing.T) { rescue(t, a, a.newer) })
		}
	})
}

// expectSent checks that an agent sends what show printed.
func expectSent(t *testing.T, shown jsontree.Value, sent view) {
	t.Helper()
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	all, count := squeeze(sent.text), 0
	rest, moves := all, slices.ContainsFunc(agents, func(a agent) bool { return a.movesContext && shown.Get("kind").Is(a.name) })
	for m := range shown.Get("messages").Items() {
		for part := range m.Get("parts").Items() {
			// Each protocol has its own place and spelling for these.
			if kind := part.Get("kind"); kind.Is("call") || kind.Is("reasoning") || kind.Is("sealed-reasoning") {
				continue
			}
			text, found := squeeze(part.Get("text").Text()), false
			if moves && part.Get("kind").Is("context") {
				found = strings.Contains(all, strings.TrimSuffix(strings.TrimPrefix(text, "<system-reminder>"), "</system-reminder>"))
			} else {
				_, rest, found = strings.Cut(rest, text)
			}
			if !found {
				t.Fatalf("message %d is not sent, or not in its place: %.200s", count, part.Raw())
			}
		}
		count++
	}
	if sent.messages >= 0 && sent.messages != count {
		t.Errorf("%d messages are shown and %d are sent", count, sent.messages)
	}
}

func eachRealSession(t *testing.T, test func(b box, a agent, path string)) {
	corpus := logtest.Outside(t, "COMPACTX_TEST_CORPUS")
	eachAgent(t, func(t *testing.T, a agent) {
		paths := agentlog.Glob(corpus, a.corpus)
		if len(paths) == 0 {
			t.Fatalf("nothing matches %s", a.corpus)
		}
		for _, path := range paths {
			t.Run(filepath.Base(filepath.Dir(path))+" "+filepath.Base(path), func(t *testing.T) {
				b := newBox(t)
				test(b, a, a.install(b, path))
			})
		}
	})
}

// compactTwice keeps a quarter of a history, then nothing. It returns how many
// of the two found enough to replace.
func compactTwice(b box, path string, after func()) (commits int) {
	for _, share := range []int{4, 1 << 30} {
		keep := jsonl.Int(b.compactx("show", path).Get("tokens")) / share
		report := b.compactx("compact", path, "--in-place", "--closed", "--target-window", "1000000", "--keep-tokens", fmt.Sprint(keep))
		if report.Get("state").Is("committed") {
			commits++
			after()
		}
	}
	return commits
}

func TestShowAgreesWithTheAgentOnRealSessions(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	eachRealSession(t, func(b box, a agent, path string) {
		agree := func() { expectSent(b.T, b.compactx("show", path), a.sends(b, path)) }
		agree()
		compactTwice(b, path, agree)
	})
}

func TestRealSessionsCompactTwiceAndComeBack(t *testing.T) {
	t.Parallel()
	const enough = 10_000 // bytes of text
	eachRealSession(t, func(b box, _ agent, path string) {
		original, size := b.read(path), len(allText(b.compactx("show", path).Get("messages")))
		commits := compactTwice(b, path, func() {})
		if b.Logf("%d bytes of history, %d commits", size, commits); size > 3*enough && commits != 2 || size > enough && commits == 0 {
			b.Error("too few commits")
		}
		for range commits {
			b.compactx("undo", path, "--closed")
		}
		if !bytes.Equal(b.read(path), original) {
			b.Error("undo does not give the same bytes")
		}
	})
}
