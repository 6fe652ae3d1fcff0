package file

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/atomicfile"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

func TestModeOwnerAndLinks(t *testing.T) {
	f := newFixture(t, body)
	check(t, os.Chmod(f.path, 0o640))
	if os.Getuid() == 0 {
		check(t, os.Chown(f.path, 1234, 5678))
	}
	stat := func(path string) (stat syscall.Stat_t) {
		check(t, syscall.Lstat(path, &stat))
		return stat
	}
	before, links := stat(f.path), t.TempDir()
	link, dangling, out := filepath.Join(links, "link"), filepath.Join(links, "dangling"), filepath.Join(links, "out")
	check(t, os.Symlink(f.path, link))
	check(t, os.Symlink("out", dangling))

	s := f.sourceAt(link, Options{})
	id := f.compact(s, 2)
	if after := stat(f.path); s.ID() != f.path || after.Mode != before.Mode || after.Uid != before.Uid || after.Gid != before.Gid {
		t.Errorf("%s: %+v became %+v", s.ID(), before, after)
	}
	f.compact(f.sourceAt(link, Options{Output: dangling}), 2)
	for _, path := range []string{out, s.keep.path(id), f.keep} {
		if mode := stat(path).Mode; mode&0o077 != 0 {
			t.Errorf("%s has mode %o", path, mode)
		}
	}
	if !f.sourceAt(f.path, Options{Output: link}).InPlace() {
		t.Error("an output that is the input is not in place")
	}
}

func TestADeviceIsWrittenNotReplaced(t *testing.T) {
	f := newFixture(t, lines)
	pipe := filepath.Join(t.TempDir(), "pipe")
	check(t, syscall.Mkfifo(pipe, 0o600))
	s := f.sourceAt(f.path, Options{Output: pipe})
	r, done := f.replacement(s, 2), make(chan error)
	go func() { done <- s.Apply(t.Context(), r) }()
	logtest.Expect(t, f.messages(f.sourceAt(pipe, Options{})), said(2, 6, checkpoint)...)
	check(t, <-done)
}

func TestWhatIsReadOnlyIsRefused(t *testing.T) {
	if os.Getuid() == 0 {
		t.Skip("root may write anything")
	}
	f := newFixture(t, body)
	s := f.source()
	for _, path := range []string{f.path, filepath.Dir(f.path)} {
		check(t, os.Chmod(path, 0o500))
		expectCode(t, s.Claim(t.Context()), diag.WriteFailed)
		expectCode(t, s.Apply(t.Context(), f.replacement(s, 2)), diag.WriteFailed)
		check(t, os.Chmod(path, 0o700))
	}
	f.expectFile(f.original)

	r := f.replacement(s, 2)
	check(t, s.Apply(t.Context(), r))
	check(t, os.Chmod(filepath.Dir(f.path), 0o500))
	defer os.Chmod(filepath.Dir(f.path), 0o700) //nolint:errcheck // the clean-up would fail
	check(t, s.Apply(t.Context(), r))           // recovery must not call it unwritten
}

func TestAFileHeldOpenForWritingIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, lines)
	writer, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND, 0)
	check(t, err)
	defer writer.Close()
	s := f.source()
	expectCode(t, s.Claim(t.Context()), diag.SessionOpen)
	expectCode(t, s.Apply(t.Context(), f.replacement(s, 2)), diag.SessionOpen)
	f.expectFile(f.original)
}

func TestASteadyWriterLosesNothing(t *testing.T) {
	const total = 300
	f := newFixture(t, lines)
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := 6; i < total; i++ {
			if err := appendTo(f.path, []byte(f.line(i))); err != nil {
				t.Error(err)
			}
			time.Sleep(300 * time.Microsecond)
		}
	})
	s := f.source()
	for range 5 {
		f.compact(s, 2)
	}
	writer.Wait()
	if got := len(f.replaced(s)) + len(f.messages(s)) - 1; got != total {
		t.Errorf("%d messages of %d", got, total)
	}
}

func TestTheAgentsLockIsHeldUntilClose(t *testing.T) {
	f := newFixture(t, dshLog)
	lock := filepath.Join(filepath.Dir(f.path), "session.lock")
	unlock, err := atomicfile.TryLock(lock)
	check(t, err)
	s := f.source()
	expectCode(t, s.Claim(t.Context()), diag.SessionOpen)
	expectCode(t, s.Apply(t.Context(), f.replacement(s, 2)), diag.SessionOpen)
	f.compact(f.sourceAt(f.path, Options{Output: f.path + ".copy"}), 2)
	f.expectFile(f.original)

	check(t, unlock())
	check(t, s.Claim(t.Context()))
	if _, err := atomicfile.TryLock(lock); err == nil {
		t.Fatal("the agent could open the session")
	}
	check(t, s.Close())
	unlock, err = atomicfile.TryLock(lock)
	check(t, err)
	check(t, unlock())
}

func TestARunningAgentIsNoticed(t *testing.T) {
	agent := exec.Command("cat")
	agent.Args[0] = "pi"
	stdin, err := agent.StdinPipe()
	check(t, err)
	check(t, agent.Start())
	holder := agentlog.Holder{PID: agent.Process.Pid, At: time.Now()}
	defer func() {
		check(t, stdin.Close())
		check(t, agent.Wait())
		if alive(t.Context(), holder) {
			t.Error("a holder outlives its process")
		}
	}()
	if reused := (agentlog.Holder{PID: holder.PID, At: holder.At.Add(-time.Hour)}); !alive(t.Context(), holder) || alive(t.Context(), reused) {
		t.Error("a holder is not told from a later process with its ID")
	}

	f := newFixture(t, piLog)
	s, err := Open(f.path, Options{})
	check(t, err)
	expectCode(t, s.Claim(t.Context()), diag.SessionOpen)
	expectCode(t, s.Apply(t.Context(), f.replacement(s, 2)), diag.SessionOpen)
	check(t, f.source().Claim(t.Context())) // told that the session is closed
}
