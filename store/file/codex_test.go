package file_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/atomicfile"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/store/file"
)

func TestARolloutIsLockedAndKeptForItsForks(t *testing.T) {
	const thread, fork = "01000000-0000-7000-8000-000000000001", "01000000-0000-7000-8000-000000000002"
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	folder := t.TempDir()
	t.Setenv("CODEX_HOME", folder)
	store := func(id, meta, rest string) string {
		data := fmt.Appendf(nil, `{"type":"session_meta","payload":{"id":%q%s}}`+"\n%s", id, meta, rest)
		return logtest.Store(t, folder, "sessions/2026/01/01/rollout-t-"+id+".jsonl", data).Path
	}
	path := store(thread, "", `{"type":"response_item","payload":{"type":"message","role":"user","content":"hi"}}`+"\n")
	lock := logtest.Store(t, folder, "thread-writer-locks/"+thread+".lock", nil).Path
	src, err := file.Open(path, file.Options{KeepDir: t.TempDir()})
	must(err)
	defer src.Close()
	snapshot, err := src.Snapshot(t.Context())
	must(err)
	r := logtest.Replacement(snapshot.History, 1)

	unlock, err := atomicfile.TryLock(lock)
	must(err)
	if err := src.Apply(t.Context(), r); diag.CodeOf(err) != diag.SessionOpen {
		t.Errorf("while Codex has the lock: %v", err)
	}
	must(unlock())
	must(src.Claim(t.Context()))
	if _, err := atomicfile.TryLock(lock); err == nil {
		t.Error("Codex could resume during the compaction")
	}
	must(src.Apply(t.Context(), r))

	compacted, err := os.ReadFile(path)
	must(err)
	forkAt := func(size int) {
		store(fork, fmt.Sprintf(`,"history_base":{"thread_id":%q,"end_byte_offset":%d}`, thread, size), "")
	}
	forkAt(len(compacted))
	if err := src.Restore(t.Context(), r.ID); diag.CodeOf(err) != diag.UndoRefused {
		t.Errorf("under a later fork: %v", err)
	}
	forkAt(bytes.Index(compacted, []byte(`{"timestamp"`)))
	must(src.Restore(t.Context(), r.ID))
}
