package file

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

// A sample is a kind of file that holds the user's messages m0, m1 and so on.
type sample struct {
	kind        string
	open, close string
	line        func(i int) string
}

func plainMessage(i int) string { return fmt.Sprintf(`{"role":"user","content":"m%d"}`, i) }

var (
	lines = sample{kind: "openai", line: func(i int) string { return plainMessage(i) + "\n" }}
	body  = sample{"openai", `{"messages": [{"role":"system","content":"Be brief."}`, "]}", func(i int) string { return ", " + plainMessage(i) }}
	piLog = sample{"pi", `{"type":"session","version":3,"id":"pi-session-1","cwd":"/my app"}` + "\n", "", func(i int) string {
		return fmt.Sprintf(`{"type":"message","id":"e%d","parentId":"e%d","message":%s}`+"\n", i+1, i, plainMessage(i))
	}}
	dshLog = sample{"dsh", `{"type":"session","version":4,"id":"dsh-session","createdAt":1}` + "\n", "", func(i int) string {
		return fmt.Sprintf(`{"type":"user/message","seq":%d,"data":{"source":{"kind":"user"},"content":[{"type":"text","text":"m%d"}]},"surfaceOp":"append"}`+"\n", i, i)
	}}
	tornLog = sample{"dsh", dshLog.open, `{"type":"turn/st`, dshLog.line}
)

func eachSample(t *testing.T, test func(*testing.T, *fixture)) {
	for name, s := range map[string]sample{"lines": lines, "body": body, "pi": piLog, "dsh": dshLog, "torn": tornLog} {
		t.Run(name, func(t *testing.T) { test(t, newFixture(t, s)) })
	}
}

// A fixture is a file of six messages, alone in its folder.
type fixture struct {
	*testing.T
	sample
	path, keep string
	original   string
}

func newFixture(t *testing.T, s sample) *fixture {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	f := &fixture{T: t, sample: s, path: filepath.Join(dir, "session.v4.jsonl"), keep: filepath.Join(t.TempDir(), "keep"), original: s.open}
	for i := range 6 {
		f.original += s.line(i)
	}
	f.original += s.close
	write(t, f.path, f.original)
	return f
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectCode(t *testing.T, err error, code diag.Code) {
	t.Helper()
	if diag.CodeOf(err) != code {
		t.Fatalf("got %v, want %s", err, string(code))
	}
}

func write(t testing.TB, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func (f *fixture) sourceAt(path string, opts Options) *Source {
	f.Helper()
	opts.KeepDir, opts.Closed = f.keep, true
	s, err := Open(path, opts)
	check(f, err)
	f.Cleanup(func() { check(f, s.Close()) })
	return s
}

func (f *fixture) source() *Source { return f.sourceAt(f.path, Options{}) }

func (f *fixture) messages(s *Source) []history.Message {
	f.Helper()
	snapshot, err := s.Snapshot(f.Context())
	check(f, err)
	return snapshot.History.Messages
}

func (f *fixture) replacement(s *Source, count int) history.Replacement {
	f.Helper()
	snapshot, err := s.Snapshot(f.Context())
	check(f, err)
	r := logtest.Replacement(snapshot.History, count)
	r.Generation = snapshot.Generation
	return r
}

func (f *fixture) compact(s *Source, count int) uuid.UUID {
	f.Helper()
	r := f.replacement(s, count)
	check(f, s.Apply(f.Context(), r))
	return r.ID
}

func (f *fixture) replaced(s *Source) (messages []history.Message) {
	f.Helper()
	check(f, s.Replaced(f.Context(), func(m history.Message) { messages = append(messages, m) }))
	return messages
}

func (f *fixture) expectFile(want string) {
	f.Helper()
	if got := read(f.T, f.path); got != want {
		f.Fatalf("the file holds\n%s\nwant\n%s", got, want)
	}
}

func (f *fixture) expectNoLitter() {
	f.Helper()
	for _, dir := range []string{filepath.Dir(f.path), f.keep} {
		if litter, _ := filepath.Glob(filepath.Join(dir, ".*")); len(litter) > 0 {
			f.Errorf("litter: %v", litter)
		}
	}
}

// said returns the outline of the messages from one number up to another.
func said(from, to int, before ...string) []string {
	for i := from; i < to; i++ {
		before = append(before, fmt.Sprint("user text:m", i))
	}
	return before
}

const checkpoint = "user checkpoint"

func TestCompactRecallAndUndoTwice(t *testing.T) {
	eachSample(t, func(t *testing.T, f *fixture) {
		s := f.source()
		first := f.compact(s, 2)
		once := read(t, f.path)
		second := f.compact(s, 3)
		logtest.Expect(t, f.messages(s), said(4, 6, checkpoint)...)
		logtest.Expect(t, f.replaced(s), said(0, 4)...)
		if s.ID() != f.path || s.Kind() != f.kind {
			t.Errorf("ID %s, kind %s", s.ID(), s.Kind())
		}
		check(t, s.Restore(t.Context(), first)) // it is not the latest
		for range 2 {
			check(t, s.Restore(t.Context(), second))
			f.expectFile(once)
		}
		check(t, s.Restore(t.Context(), first))
		f.expectFile(f.original)
		f.expectNoLitter()
	})
}

func TestApplyIsConditionalAndIdempotent(t *testing.T) {
	eachSample(t, func(t *testing.T, f *fixture) {
		s := f.source()
		r := f.replacement(s, 2)
		before, err := os.Stat(f.path)
		check(t, err)
		edited := strings.Replace(f.original, "m1", "M1", 1)
		write(t, f.path, edited)
		check(t, os.Chtimes(f.path, time.Time{}, before.ModTime()))
		expectCode(t, s.Apply(t.Context(), r), diag.SourceChanged)
		f.expectFile(edited)

		write(t, f.path, strings.TrimSuffix(f.original, f.close)+f.line(6)+f.close)
		check(t, s.Apply(t.Context(), r))
		logtest.Expect(t, f.messages(s), said(2, 7, checkpoint)...)
		applied := read(t, f.path)
		check(t, f.source().Apply(t.Context(), r)) // as recovery does, with no snapshot
		f.expectFile(applied)
	})
}

func TestAnUnchangedFileIsParsedOnce(t *testing.T) {
	eachSample(t, func(t *testing.T, f *fixture) {
		if s := f.source(); &f.messages(s)[0] != &f.messages(s)[0] { //nolint:staticcheck // the calls could differ
			t.Error("parsed twice")
		}
	})
}

func TestUndoKeepsLaterMessagesOrRefuses(t *testing.T) {
	for _, original := range []string{lines.line(0) + lines.line(1), lines.line(0) + plainMessage(1)} {
		f := newFixture(t, lines)
		write(t, f.path, original)
		s := f.source()
		id := f.compact(s, 1)
		write(t, f.path, strings.TrimSpace(read(t, f.path))+"\n"+lines.line(2))
		check(t, s.Restore(t.Context(), id))
		f.expectFile(lines.line(0) + lines.line(1) + lines.line(2))
	}
	f := newFixture(t, body)
	s := f.source()
	id := f.compact(s, 2)
	rewritten := strings.ReplaceAll(strings.TrimSuffix(read(t, f.path), body.close), `"role":`, `"role": `)
	write(t, f.path, strings.Replace(rewritten, "m5", "edited", 1)+body.line(6)+body.close)
	check(t, s.Restore(t.Context(), id))
	logtest.Expect(t, f.messages(s), append(said(0, 5), "user text:edited", "user text:m6")...)

	id = f.compact(s, 2)
	joined := strings.Replace(read(t, f.path), `"content":"<checkpoint`, `"content":[{"type":"text","text":"<checkpoint`, 1)
	joined = strings.Replace(joined, `So far."`, `So far."},{"type":"text","text":"Mine."}]`, 1)
	write(t, f.path, joined)
	expectCode(t, s.Restore(t.Context(), id), diag.UndoRefused)
	f.expectFile(joined)
}

func TestOutputSparesAnUnrelatedFile(t *testing.T) {
	eachSample(t, func(t *testing.T, f *fixture) {
		out := filepath.Join(t.TempDir(), "out")
		writeTo := func(overwrite bool) error {
			s := f.sourceAt(f.path, Options{Output: out, Overwrite: overwrite})
			return cmp.Or(s.Claim(t.Context()), s.Apply(t.Context(), f.replacement(s, 2)))
		}
		check(t, writeTo(false))
		result := read(t, out)
		for _, other := range []string{"my notes", strings.ReplaceAll(f.original, `"m`, `"other m`), strings.Replace(result, `"m5"`, `"a later turn"`, 1)} {
			write(t, out, other)
			expectCode(t, writeTo(false), diag.OutputExists)
			expectCode(t, f.sourceAt(f.path, Options{Output: out}).Copy(t.Context()), diag.OutputExists)
			if read(t, out) != other {
				t.Fatal("the file has changed")
			}
			check(t, writeTo(true))
		}
		for _, related := range []string{f.original, result} {
			write(t, out, related)
			check(t, writeTo(false))
		}
		write(t, f.path, strings.ReplaceAll(f.original, `"m5"`, `"other"`)) // a script may use one output for every input
		check(t, writeTo(false))
	})
}

func TestOutputSparesAnotherHistoryThatIsOnlyACheckpoint(t *testing.T) {
	f, other := newFixture(t, lines), newFixture(t, lines)
	other.compact(other.source(), 6)
	write(t, f.path, strings.ReplaceAll(f.original, `"m`, `"other m`))
	s := f.sourceAt(f.path, Options{Output: other.path})
	expectCode(t, s.Apply(t.Context(), f.replacement(s, 2)), diag.OutputExists)
}

func TestPurge(t *testing.T) {
	f := newFixture(t, body)
	s := f.source()
	first, second := f.compact(s, 2), f.compact(s, 3)
	old := time.Now().Add(-48 * time.Hour)
	check(t, os.Chtimes(s.keep.path(first), old, old))
	purge := func(source string, before time.Time, want int) {
		t.Helper()
		if removed, err := Purge(f.keep, source, before); err != nil || removed != want {
			t.Fatalf("removed %d, %v; want %d", removed, err, want)
		}
	}
	purge("another", time.Time{}, 0)
	purge("", old.Add(time.Hour), 1)
	logtest.Expect(t, f.replaced(s), said(2, 4, checkpoint)...)

	write(t, s.keep.path(second), strings.Replace(read(t, s.keep.path(second)), "m3", "M3", 1))
	expectCode(t, s.Restore(t.Context(), second), diag.OriginalMissing)
	purge(s.ID(), time.Time{}, 1)
	expectCode(t, s.Restore(t.Context(), second), diag.OriginalMissing)
	expectCode(t, s.Replaced(t.Context(), func(history.Message) {}), diag.OriginalMissing)
}

func TestPurgeFindsWhatAnUndoLeft(t *testing.T) {
	eachSample(t, func(t *testing.T, f *fixture) {
		s := f.source()
		r := f.replacement(s, 2)
		check(t, s.Apply(t.Context(), r))
		check(t, s.Restore(t.Context(), r.ID))
		check(t, s.Apply(t.Context(), r)) // by an owner that stalled
		f.expectFile(f.original)
		if strings.Contains(read(t, s.keep.path(r.ID)), `"m0"`) {
			t.Error("the original is still kept")
		}
		originals, err := Purge(f.keep, s.ID(), time.Time{})
		if left, _ := os.ReadDir(f.keep); err != nil || originals != 0 || len(left) != 0 {
			t.Errorf("removed %d originals and left %v, %v", originals, left, err)
		}
	})
}

func TestUndoingACopyLeavesTheWayBack(t *testing.T) {
	eachSample(t, func(t *testing.T, f *fixture) {
		s, copied := f.source(), filepath.Join(t.TempDir(), "copy")
		id := f.compact(s, 2)
		write(t, copied, read(t, f.path))
		check(t, f.sourceAt(copied, Options{}).Restore(t.Context(), id))
		logtest.Expect(t, f.replaced(s), said(0, 2)...)
		check(t, s.Restore(t.Context(), id))
		f.expectFile(f.original)
	})
}

func TestAReplacementOfNothingIsRefused(t *testing.T) {
	eachSample(t, func(t *testing.T, f *fixture) {
		s := f.source()
		f.compact(s, 2) // pi's log would lose this checkpoint to the next
		before := read(t, f.path)
		expectCode(t, s.Apply(t.Context(), f.replacement(s, 0)), diag.InvalidOption)
		f.expectFile(before)
	})
}

func TestOutputLeavesTheInputAlone(t *testing.T) {
	eachSample(t, func(t *testing.T, f *fixture) {
		out := filepath.Join(filepath.Dir(f.path), "out")
		write(t, out, "")
		s := f.sourceAt(f.path, Options{Output: out})
		r := f.replacement(s, 2)
		check(t, s.Apply(t.Context(), r))
		written := read(t, out)
		check(t, s.Apply(t.Context(), r))
		f.expectFile(f.original)
		if s.ID() != out || s.InPlace() || read(t, out) != written {
			t.Errorf("ID %s, in place %t, or written twice", s.ID(), s.InPlace())
		}
		check(t, os.Remove(f.path))
		check(t, s.Apply(t.Context(), r)) // it is done, whatever became of the input
		result := f.sourceAt(out, Options{})
		logtest.Expect(t, f.replaced(result), said(0, 2)...)
		check(t, result.Restore(t.Context(), r.ID))
		if read(t, out) != f.original {
			t.Error("undo does not give the input")
		}
	})
}

func TestStreams(t *testing.T) {
	eachSample(t, func(t *testing.T, f *fixture) {
		var out bytes.Buffer
		pipe := func(input string) *Source {
			return f.sourceAt(Standard, Options{Output: Standard, Stdin: strings.NewReader(input), Stdout: &out})
		}
		earlier, s := pipe(f.original), pipe(f.original)
		if s.ID() != earlier.ID() || s.ID() == pipe(f.original+" ").ID() {
			t.Error("the ID is not that of the content")
		}
		expectCode(t, s.Apply(t.Context(), f.replacement(earlier, 1)), diag.SourceChanged)
		r := f.replacement(s, 2)
		check(t, s.Apply(t.Context(), r))
		check(t, s.Apply(t.Context(), r))
		logtest.Expect(t, f.messages(pipe(out.String())), said(2, 6, checkpoint)...)
		logtest.Expect(t, f.replaced(pipe(out.String())), said(0, 2)...)

		again := pipe(out.String())
		check(t, again.Apply(t.Context(), f.replacement(again, 3)))
		var replaced []history.Message
		check(t, Streamed{again.ID(), f.keep}.Replaced(t.Context(), func(m history.Message) { replaced = append(replaced, m) }))
		logtest.Expect(t, replaced, said(0, 4)...)
		expectCode(t, Streamed{StreamPrefix + "0", f.keep}.Replaced(t.Context(), nil), diag.OriginalMissing)
		expectCode(t, f.sourceAt(Standard, Options{Stdin: strings.NewReader(f.original)}).Claim(t.Context()), diag.InvalidOption)
	})
}

func TestResumeIsQuoted(t *testing.T) {
	f := newFixture(t, piLog)
	write(t, f.path, strings.Replace(f.original, "/my app", `/a; rm $(x)\u001b`, 1))
	s := f.source()
	f.messages(s)
	if got, want := s.Resume(), `cd $'/a; rm $(x)\x1b' && pi --session `; !strings.HasPrefix(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestBadInputIsNamed(t *testing.T) {
	f := newFixture(t, lines)
	for _, path := range []string{f.path + ".missing", filepath.Dir(f.path)} {
		_, err := Open(path, Options{})
		expectCode(t, err, diag.SourceUnreadable)
	}
	_, err := Open(f.path, Options{Output: filepath.Join(f.path+".missing", "out")})
	expectCode(t, err, diag.WriteFailed)
	for size, code := range map[int64]diag.Code{0: diag.InputEmpty, MaxDocumentBytes + 1: diag.InputOversize} {
		check(t, os.Truncate(f.path, size))
		_, err = f.source().Snapshot(t.Context())
		expectCode(t, err, code)
	}
}

func TestRivalsCommitOnce(t *testing.T) {
	eachSample(t, func(t *testing.T, f *fixture) {
		start, codes := make(chan struct{}), make(chan diag.Code)
		for range 8 {
			s := f.source()
			r := f.replacement(s, 2)
			go func() {
				<-start
				codes <- diag.CodeOf(s.Apply(t.Context(), r))
			}()
		}
		close(start)
		var got []diag.Code
		for range 8 {
			got = append(got, <-codes)
		}
		if slices.Sort(got); got[0] != "" || got[1] != diag.SourceChanged || got[7] != diag.SourceChanged {
			t.Errorf("got %q", got)
		}
		f.expectNoLitter()
	})
}
