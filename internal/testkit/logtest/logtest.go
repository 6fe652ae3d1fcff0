// Package logtest holds what the tests of every agent's reader share.
package logtest

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
)

// Now is when [Compact] says that it is.
var Now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// File returns a log that is in no folder.
func File(data []byte) agentlog.File {
	return agentlog.File{Data: bytes.NewReader(data), Size: int64(len(data))}
}

// Read reads a log that must be sound.
func Read(t testing.TB, agent agentlog.Agent, data []byte) agentlog.Log {
	t.Helper()
	if opening, err := agentlog.ReadOpening(bytes.NewReader(data)); err != nil || !agent.Recognise(opening) {
		t.Fatalf("%s does not recognise the log: %v", agent.Name(), err)
	}
	log, err := agent.Read(t.Context(), File(data))
	if err != nil {
		t.Fatal(err)
	}
	return log
}

// Refuses checks that reading a log fails with the code, and says where.
func Refuses(t testing.TB, agent agentlog.Agent, data []byte, code diag.Code, where string) {
	t.Helper()
	if _, err := agent.Read(t.Context(), File(data)); diag.CodeOf(err) != code || !strings.Contains(err.Error(), where) {
		t.Errorf("got %v, want %s at %q", err, string(code), where)
	}
}

// Replacement returns one for the first count messages of h.
func Replacement(h history.History, count int) history.Replacement {
	id := uuid.New()
	return history.Replacement{ID: id, Count: count, Digest: h.Digest(count), Checkpoint: history.CheckpointHeader(id) + "\nSo far."}
}

// Compact returns a log with its first count messages replaced. It checks that
// the result reads as [history.History.Replace] says.
func Compact(t testing.TB, agent agentlog.Agent, data []byte, count int) []byte {
	t.Helper()
	log := Read(t, agent, data)
	r := Replacement(log.History(), count)
	edit, err := log.Record(t.Context(), File(data), r, Now)
	if err != nil {
		t.Fatal(err)
	}
	result := slices.Concat(data[:edit.Keep], edit.Add)
	want, err := log.History().Replace(r)
	got := Read(t, agent, result).History()
	for i := range min(len(got.Messages), len(want.Messages)) {
		if want.Messages[i].Number == 0 && i > 0 { // a reader made it up, and it may since have been written down
			want.Messages[i].Number = got.Messages[i].Number
		}
	}
	got.Counts.Earlier, got.Skipped = want.Counts.Earlier, want.Skipped // which only a reader can know
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("after the edit:\n got %q\nwant %q, %v", Outline(got.Messages), Outline(want.Messages), err)
	}
	return result
}

// Replaced returns the messages that compactions took out of a log.
func Replaced(t testing.TB, agent agentlog.Agent, data []byte) (messages []history.Message) {
	t.Helper()
	if err := Read(t, agent, data).Replaced(t.Context(), File(data), func(m history.Message) { messages = append(messages, m) }); err != nil {
		t.Fatal(err)
	}
	return messages
}

// Outline writes each message as "role kind:text kind:text". A checkpoint has no text.
func Outline(messages []history.Message) []string {
	lines := make([]string, len(messages))
	for i, m := range messages {
		lines[i] = string(m.Role)
		for _, p := range m.Parts {
			lines[i] += " " + string(p.Kind)
			if p.Kind != history.Checkpoint {
				lines[i] += fmt.Sprintf(":%s", p.Text)
			}
		}
	}
	return lines
}

// Expect checks the [Outline] of messages.
func Expect(t testing.TB, messages []history.Message, want ...string) {
	t.Helper()
	if got := Outline(messages); !slices.Equal(got, want) {
		t.Errorf("messages:\n got %q\nwant %q", got, want)
	}
}

// Fuzz checks that whatever an agent reads has a named error or takes a checkpoint.
func Fuzz(f *testing.F, agent agentlog.Agent, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = agent.Peek(t.Context(), File(data)) // it must only not panic
		log, err := agent.Read(t.Context(), File(data))
		if err != nil {
			if diag.CodeOf(err).Class() != diag.ClassInput {
				t.Fatalf("an error of no input class: %v", err)
			}
			return
		}
		h := log.History()
		if len(h.Messages) == 0 {
			return
		}
		r := Replacement(h, h.Units()[0].End)
		edit, err := log.Record(t.Context(), File(data), r, Now)
		if err != nil {
			return
		}
		if log, err = agent.Read(t.Context(), File(slices.Concat(data[:edit.Keep], edit.Add))); err != nil || !log.History().Holds(r) {
			t.Fatalf("the checkpoint is not read back: %v", err)
		}
	})
}

// Outside returns the folder that an environment variable names, and skips the
// test if it names none.
func Outside(t testing.TB, variable string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		t.Skip(variable + " is not set")
	}
	return dir
}
