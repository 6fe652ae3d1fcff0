package properties_test

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/properties"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

// In these tables, each key is what a check must say of the flaw beside it.
func catches(t *testing.T, want string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("want a report of %q, got: %v", want, err)
	}
}

// A brokenJournal is the one in memory, but for the hooks that are set.
type brokenJournal struct {
	store.Memory
	acquired func(txn.Lease, error) (txn.Lease, error)
	epoch    uint64
	appended func(error) error
	query    func(*marker.Query)
	read     func([]marker.Marker)
}

type brokenLease struct {
	txn.Lease
	journal *brokenJournal
}

func (j *brokenJournal) Acquire(ctx context.Context, source string) (txn.Lease, error) {
	lease, err := j.Memory.Acquire(ctx, source)
	if j.acquired != nil {
		lease, err = j.acquired(lease, err)
	}
	return brokenLease{lease, j}, err
}

func (j *brokenJournal) Read(ctx context.Context, q marker.Query) iter.Seq2[marker.Marker, error] {
	if j.query != nil {
		j.query(&q)
	}
	markers, _ := marker.Collect(ctx, &j.Memory, q)
	if j.read != nil && len(markers) > 0 {
		j.read(markers)
	}
	return func(yield func(marker.Marker, error) bool) {
		for _, m := range markers {
			if !yield(m, nil) {
				return
			}
		}
	}
}

func (l brokenLease) Epoch() uint64 { return max(l.journal.epoch, l.Lease.Epoch()) }

func (l brokenLease) Append(ctx context.Context, m marker.Marker) error {
	if l.journal.appended != nil {
		return l.journal.appended(l.Lease.Append(ctx, m))
	}
	return l.Lease.Append(ctx, m)
}

func TestCheckJournalCatches(t *testing.T) {
	shared := func(lease txn.Lease, err error) (txn.Lease, error) {
		if err != nil {
			return new(store.Memory).Acquire(t.Context(), "")
		}
		return lease, nil
	}
	unfenced := func(error) error { return nil }
	for want, j := range map[string]*brokenJournal{
		"Acquire of an owned source":    {acquired: shared},
		"8 of 8 racing owners":          {acquired: shared},
		"epoch 9 follows epoch 9":       {epoch: 9},
		"Append under an earlier lease": {appended: unfenced},
		"Append that skips a marker":    {appended: unfenced},
		"Read of the last two":          {query: func(q *marker.Query) { q.Last = 0 }},
		"Read of the ends":              {query: func(q *marker.Query) { q.Ends = false }},
		"Read of a family":              {query: func(q *marker.Query) { q.Family = history.Digest{} }},
		"Read of a transaction":         {query: func(q *marker.Query) { q.Txn = uuid.Nil }},
		"Read of what is unclosed":      {query: func(q *marker.Query) { q.Unclosed = false }},
		"a source gave the wrong text":  {query: func(q *marker.Query) { q.WithText = true }},
		"its text gave the wrong text":  {query: func(q *marker.Query) { q.WithText = false }},
		"wanted, in order":              {read: slices.Reverse[[]marker.Marker]},
		"changed marker 1":              {read: func(m []marker.Marker) { m[0].Time = m[0].Time.Truncate(time.Second) }},
	} {
		catches(t, want, properties.CheckJournal(t.Context(), j))
	}
}

// A brokenSource is a good archive, but for the hooks that are set.
type brokenSource struct {
	txn.Archive
	set  func(history.History) error
	turn *sync.Mutex // a hook may write in place, which must not race with an Append

	generation string
	apply      func(s brokenSource, h history.History, r history.Replacement) error
	restore    func(s brokenSource, h history.History, id uuid.UUID) error
	forgetful  bool
}

func (s brokenSource) history() history.History {
	snapshot, _ := s.Archive.Snapshot(context.Background())
	return snapshot.History
}

func (s brokenSource) Snapshot(context.Context) (txn.Snapshot, error) {
	return txn.Snapshot{History: s.history(), Generation: s.generation}, nil
}

func (s brokenSource) Apply(ctx context.Context, r history.Replacement) error {
	if s.apply != nil {
		s.turn.Lock()
		defer s.turn.Unlock()
		return s.apply(s, s.history(), r)
	}
	return s.Archive.Apply(ctx, r)
}

func (s brokenSource) Restore(ctx context.Context, id uuid.UUID) error {
	if s.restore != nil {
		return s.restore(s, s.history(), id)
	}
	return s.Archive.Restore(ctx, id)
}

func (s brokenSource) Replaced(ctx context.Context, visit func(history.Message)) error {
	if s.forgetful {
		return nil
	}
	return s.Archive.Replaced(ctx, visit)
}

func (s brokenSource) open(h history.History) (properties.Subject, error) {
	subject, err := shelf(h)
	s.Archive, s.set, s.turn = subject.Source.(txn.Archive), subject.Set, new(sync.Mutex)
	add := subject.Append
	subject.Source = s
	subject.Append = func(messages ...history.Message) error {
		s.turn.Lock()
		defer s.turn.Unlock()
		return add(messages...)
	}
	return subject, err
}

func TestCheckSourceCatches(t *testing.T) {
	ctx := t.Context()
	// then applies properly, and then spoils the result.
	then := func(spoil func(before history.History, after *history.History, r history.Replacement)) brokenSource {
		return brokenSource{apply: func(s brokenSource, before history.History, r history.Replacement) error {
			after, err := before.Replace(r)
			if err == nil && !before.Holds(r) {
				spoil(before, &after, r)
				err = s.set(after)
			}
			return err
		}}
	}
	blind := brokenSource{apply: func(s brokenSource, h history.History, r history.Replacement) error {
		r.Count = min(r.Count, len(h.Messages))
		r.Digest = h.Digest(r.Count)
		return s.Archive.Apply(ctx, r)
	}}
	for want, s := range map[string]brokenSource{
		"Apply after an edit inside the span gave <nil>": blind,
		"Apply after a change to the head gave <nil>":    blind,
		"the generation is the same":                     {generation: "always"},
		"Replaced gave 0 messages":                       {forgetful: true},
		"Apply of the same replacement again: source-changed": {apply: func(s brokenSource, h history.History, r history.Replacement) error {
			if h.Holds(r) {
				return diag.SourceChanged
			}
			return s.Archive.Apply(ctx, r)
		}},
		"after Append and then Apply, the messages are wrong": then(func(_ history.History, h *history.History, _ history.Replacement) {
			h.Messages = h.Messages[:5] // as many as there were in the snapshot's tail, and the checkpoint
		}),
		"after Apply, the messages are wrong": then(func(before history.History, h *history.History, r history.Replacement) {
			h.Messages = slices.Concat(h.Messages[:1], before.Messages[r.Count:]) // bound thinking and all
		}),
		"the head or the tools have changed": then(func(_ history.History, h *history.History, _ history.Replacement) { h.Tools = nil }),
		"an earlier snapshot has changed": then(func(before history.History, h *history.History, _ history.Replacement) {
			h.Messages = append(before.Messages[:0], h.Messages...)
		}),
		"after Restore of another transaction": {restore: func(s brokenSource, h history.History, _ uuid.UUID) error {
			id, _ := h.Checkpoint()
			return s.Archive.Restore(ctx, id)
		}},
		"after Restore, the messages are wrong": {restore: func(s brokenSource, h history.History, id uuid.UUID) error {
			err := s.Archive.Restore(ctx, id)
			if after := s.history(); len(after.Messages) > len(h.Messages) {
				after.Messages = after.Messages[:len(after.Messages)-1]
				err = s.set(after)
			}
			return err
		}},
	} {
		catches(t, want, properties.CheckSource(ctx, wireFormats[2], s.open))
	}
}

// A wrapped summariser has a flaw around a good one.
type wrapped struct {
	txn.Summarizer
	flaw flaw
}

type flaw func(context.Context, txn.Summarizer, txn.Request) (txn.Reply, error)

func (w wrapped) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	return w.flaw(ctx, w.Summarizer, req)
}

func altering(alter func(*txn.Reply, *error)) flaw {
	return func(ctx context.Context, s txn.Summarizer, req txn.Request) (txn.Reply, error) {
		reply, err := s.Summarize(ctx, req)
		alter(&reply, &err)
		return reply, err
	}
}

func deaf(ctx context.Context, s txn.Summarizer, req txn.Request) (txn.Reply, error) {
	return s.Summarize(context.WithoutCancel(ctx), req)
}

func TestCheckSummarizerCatches(t *testing.T) {
	good, err := client(mockprovider.OpenAI, new(mockprovider.Provider).Start(t, mockprovider.OpenAI))
	if err != nil {
		t.Fatal(err)
	}
	for want, f := range map[string]flaw{
		"though its context was done": deaf,
		"not as stop":                 altering(func(r *txn.Reply, _ *error) { r.Finish = "end_turn" }),
		"gave no text":                altering(func(r *txn.Reply, _ *error) { r.Text = "" }),
		"was made up":                 altering(func(r *txn.Reply, _ *error) { r.Usage = &marker.Usage{} }),
		"under a cap of 16":           altering(func(r *txn.Reply, _ *error) { r.Text = strings.Repeat("word ", 40) }),
	} {
		catches(t, want, properties.CheckSummarizer(t.Context(), wrapped{good, f}))
	}
}

func TestCheckClientCatches(t *testing.T) {
	for want, f := range map[string]flaw{
		"a 503 took 2 requests": func(ctx context.Context, s txn.Summarizer, req txn.Request) (txn.Reply, error) {
			_, _ = s.Summarize(ctx, req)
			return s.Summarize(ctx, req)
		},
		"a 429 gave internal":                      altering(func(_ *txn.Reply, err *error) { *err = io.EOF }),
		"an error in a 200 passed for a summary":   altering(func(r *txn.Reply, err *error) { r.Finish, *err = marker.FinishStop, nil }),
		"diagnostic for a 401 quotes the provider": altering(func(_ *txn.Reply, err *error) { *err = diag.New(diag.AuthFailed, "%s", body(*err)) }),
		"went on after its context was done":       deaf,
	} {
		t.Run(want, func(t *testing.T) {
			catches(t, want, properties.CheckClient(t.Context(), func(url string) (txn.Summarizer, error) {
				good, err := client(mockprovider.OpenAI, url)
				return wrapped{good, f}, err
			}))
		})
	}
}

func body(err error) string {
	if refusal, ok := errors.AsType[*provider.Refusal](err); ok {
		return string(refusal.Body)
	}
	return ""
}
