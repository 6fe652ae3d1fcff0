package codex

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

func TestPeekTrustsOnlyACurrentCount(t *testing.T) {
	data := thread(worked()...)
	want := agentlog.Info{ID: threadID, Project: "/app", Model: "m1", Window: 1000, Tokens: 3000}
	if info, err := Agent.Peek(t.Context(), logtest.File(data)); err != nil || info != want {
		t.Errorf("%+v, %v", info, err)
	}
	overflowed := notice("token_count", `"info":{"last_token_usage":{"input_tokens":0,"total_tokens":7}}`)
	for _, changed := range [][]byte{logtest.Compact(t, Agent, data, 1), thread(worked(user("u2"))...), thread(worked(overflowed)...)} {
		if info, _ := Agent.Peek(t.Context(), logtest.File(changed)); info.Tokens != 0 {
			t.Errorf("a stale count of %d", info.Tokens)
		}
	}
	if info, _ := Agent.Peek(t.Context(), logtest.File(numbered(0, threadID, `,"source":{"subagent":"review"}`))); !info.Subagent {
		t.Error("a subagent is listed")
	}
}

func TestOnlyTheLatestFileOfAThreadIsListedAndWritten(t *testing.T) {
	home := logtest.Home(t, root)
	folder, data := root.In(home), thread(worked()...)
	first := logtest.Store(t, folder, stored(threadID), data)
	logtest.Store(t, folder, stored(threadID+"_"+secondID), continuing(threadID, threadID, data))
	latest := logtest.Store(t, folder, stored(threadID+"_"+thirdID), continuing(threadID, threadID, data))
	if got := Agent.Find(home); !slices.Equal(got, []string{latest.Path}) {
		t.Errorf("found %q", got)
	}
	if _, err := logtest.Open(t, Agent, first).Guard(); diag.CodeOf(err) != diag.SessionSuperseded {
		t.Errorf("the first file: %v", err)
	}
	log := logtest.Open(t, Agent, latest)
	if guard, err := log.Guard(); err != nil || guard.Runs == nil {
		t.Errorf("without a folder of locks: %+v, %v", guard, err)
	}
	lock := logtest.Store(t, folder, "thread-writer-locks/"+threadID+".lock", nil)
	if guard, err := log.Guard(); err != nil || guard.Runs != nil || guard.Lock != lock.Path {
		t.Errorf("with one: %+v, %v", guard, err)
	}
}

func TestResumeNamesTheFolder(t *testing.T) {
	home, other := logtest.Home(t, root), t.TempDir()
	log := logtest.Read(t, Agent, thread())
	for path, want := range map[string][]string{
		filepath.Join(root.In(home), stored(threadID)): {"codex", "resume", threadID},
		filepath.Join(other, stored(threadID)):         {"CODEX_HOME=" + other, "codex", "resume", threadID},
		filepath.Join(other, "copy.jsonl"):             nil,
	} {
		if got := log.Resume(path); !slices.Equal(append(got.Env, got.Args...), want) {
			t.Errorf("%s: %q", path, got)
		}
	}
}

func compress(t *testing.T, data []byte) []byte {
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	return encoder.EncodeAll(data, nil)
}

func TestACompressedRolloutIsListedAndRefusedByName(t *testing.T) {
	home := logtest.Home(t, root)
	folder, data := root.In(home), thread(worked()...)
	f := logtest.Store(t, folder, stored(threadID)+".zst", compress(t, data))
	if opening, err := agentlog.ReadOpening(f.Reader()); err != nil || !Agent.Recognise(opening) {
		t.Errorf("not recognised: %v", err)
	}
	logtest.Refuses(t, Agent, compress(t, data), diag.InputBinary, "a rollout that Codex has compressed")
	if info, err := Agent.Peek(t.Context(), f); err != nil || info != (agentlog.Info{ID: threadID, Project: "/app"}) {
		t.Errorf("%+v, %v", info, err)
	}
	if got := Agent.Find(home); !slices.Equal(got, []string{f.Path}) {
		t.Errorf("found %q", got)
	}
	unpacked := logtest.Store(t, folder, stored(threadID), data)
	if got := Agent.Find(home); !slices.Equal(got, []string{unpacked.Path}) {
		t.Errorf("once it is unpacked, found %q", got)
	}
}

func TestCompressedRolloutsAreStillBasesAndForks(t *testing.T) {
	folder := root.In(logtest.Home(t, root))
	base := thread(worked()...)
	middle := continuing(secondID, threadID, base, user("u2"))
	logtest.Store(t, folder, stored(threadID)+".zst", compress(t, thread(worked(user("later"))...)))
	logtest.Store(t, folder, stored(thirdID)+".zst", compress(t, continuing(thirdID, secondID, middle)))
	log := logtest.Open(t, Agent, logtest.Store(t, folder, stored(secondID), middle))
	expect(t, "fork", log.History().Messages, work+" | user text:u2")
	if guard, err := log.Guard(); err != nil || guard.Needed() != int64(len(middle)) {
		t.Errorf("undo could cut the log from under its fork: %v", err)
	}
}
