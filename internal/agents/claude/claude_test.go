package claude

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

const stored = "projects/-app/" + sessionID + ".jsonl"

func TestRecognition(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	for first, want := range map[string]bool{
		`{"type":"queue-operation","content":"` + long + `","sessionId":"s"}`: true,
		`{"type":"novel","sessionId":"s"}`:                                    true,
		`{"type":"message","role":"user","content":"hi","sessionId":"s"}`:     false,
		`{"type":"export","sessionId":"s","messages":[]}`:                     false,
	} {
		if opening, err := agentlog.ReadOpening(strings.NewReader(first)); err != nil || Agent.Recognise(opening) != want {
			t.Errorf("%.70s: want %t, %v", first, want, err)
		}
	}
}

func TestSessionsAreFoundAndDescribed(t *testing.T) {
	home := logtest.Home(t, root)
	folder := root.In(home)
	data := greeting(strings.Replace(answer("a2<a1"), "/app", "/app/sub", 1))
	f := logtest.Store(t, folder, stored, data)
	logtest.Store(t, folder, "projects/-app/agent-1.jsonl", data)
	if got := Agent.Find(home); !slices.Equal(got, []string{f.Path}) {
		t.Errorf("found %q", got)
	}
	if info, err := Agent.Peek(t.Context(), f); err != nil || info != (agentlog.Info{ID: sessionID, Project: "/app", Model: "m1", Tokens: 1000}) {
		t.Errorf("%+v, %v", info, err)
	}
	for _, changed := range [][]byte{logtest.Compact(t, Agent, data, 1), logtest.Compact(t, Agent, earlier(data), 1), greeting(user("u2<a1"))} {
		if info, _ := Agent.Peek(t.Context(), logtest.File(changed)); info.Tokens != 0 {
			t.Errorf("a stale count of %d", info.Tokens)
		}
	}
}

func TestResumeNamesTheFolderOrTheCopy(t *testing.T) {
	home, other := logtest.Home(t, root), t.TempDir()
	log := logtest.Read(t, Agent, greeting())
	for path, want := range map[string][]string{
		filepath.Join(root.In(home), stored): {"claude", "--resume", sessionID},
		filepath.Join(other, stored):         {"CLAUDE_CONFIG_DIR=" + other, "claude", "--resume", sessionID},
		filepath.Join(other, "copy.jsonl"):   {"claude", "--resume", filepath.Join(other, "copy.jsonl"), "--fork-session"},
	} {
		if got := log.Resume(path); !reflect.DeepEqual(append(got.Env, got.Args...), want) {
			t.Errorf("%s: %q", path, got)
		}
	}
}

func TestGuardNamesTheProcessesThatHaveTheSession(t *testing.T) {
	folder := root.In(logtest.Home(t, root))
	guard := func(name string, data []byte) agentlog.Guard {
		t.Helper()
		g, err := logtest.Open(t, Agent, logtest.Store(t, folder, name, data)).Guard()
		if err != nil {
			t.Fatal(err)
		}
		return g
	}
	if guard(stored, earlier(greeting())).Runs == nil || guard(stored, greeting()).Runs != nil {
		t.Error("only a release that gives no sign is looked for by name")
	}
	note := func(session, members string) {
		logtest.Store(t, folder, "sessions/1.json", fmt.Appendf(nil, `{"pid":%d,"sessionId":%q%s}`, os.Getpid(), session, members))
	}
	logtest.Store(t, folder, "sessions/2.json", []byte(`{"pid":`))
	if note("another", ""); guard(stored, greeting()).Holders != nil {
		t.Error("another session's process holds this one")
	}
	note(sessionID, "")
	if holders := guard(stored, greeting()).Holders; len(holders) != 1 || holders[0].PID != os.Getpid() {
		t.Errorf("holders: %v", holders)
	}
	if guard("copy.jsonl", greeting()).Holders != nil {
		t.Error("a copy is held")
	}
	if note(sessionID, `,"procStart":"0"`); runtime.GOOS == "linux" && guard(stored, greeting()).Holders != nil {
		t.Error("a process that reuses the ID holds the session")
	}
}
