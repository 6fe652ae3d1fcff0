package main

import (
	"context"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/store/sqlite"
	"github.com/compactx/compactx/txn"
)

// A course is a history and the window that it fills, or has outgrown.
type course struct {
	name           string
	tokens, window int

	bytes   int
	history history.History
	span    []string // the units that are replaced: all but a tail of 16% of the window
}

func (c *course) fill(sources corpus, counts lineCounts) {
	var sizes []int
	total := 0
	for t := range sources.turns() {
		c.history.Messages = append(c.history.Messages, t.messages()...)
		c.span = append(c.span, t.request+"\n"+t.arguments+"\n"+t.file+"\n"+t.answer)
		sizes = append(sizes, counts.learn(c.span[len(c.span)-1]))
		c.bytes += len(c.span[len(c.span)-1])
		total += sizes[len(sizes)-1]
		if total >= c.tokens {
			break
		}
	}
	keep := c.window * 16 / 100
	for _, size := range slices.Backward(sizes) {
		keep -= size
		if keep < 0 {
			break
		}
		c.span = c.span[:len(c.span)-1]
	}
}

func (t turn) messages() []history.Message {
	return []history.Message{
		history.Say(history.User, t.request),
		{Role: history.Assistant, Parts: []history.Part{{Kind: history.Call, CallID: t.id, Name: "read", Text: t.arguments}}},
		{Role: history.Tool, Parts: []history.Part{{Kind: history.Result, CallID: t.id, Text: t.file}}},
		history.Say(history.Assistant, t.answer),
	}
}

// A contender is one way to compact.
type contender struct {
	name string
	run  func(context.Context, txn.Summarizer, *course) error
}

// contenders returns the field for a course. The first two are the baselines.
func contenders(dir string, c *course) []contender {
	fold := func(ctx context.Context, s txn.Summarizer, c *course) error { return byteFold(ctx, s, c.span) }
	chunks := func(concurrency int) func(context.Context, txn.Summarizer, *course) error {
		return func(ctx context.Context, s txn.Summarizer, c *course) error {
			return chunking(ctx, s, c.span, concurrency)
		}
	}
	ours := func(opts txn.Options) func(context.Context, txn.Summarizer, *course) error {
		return func(ctx context.Context, s txn.Summarizer, c *course) error {
			db, err := sqlite.Open(ctx, filepath.Join(dir, uuid.NewString()))
			if err != nil {
				return err
			}
			defer db.Close()
			engine, err := txn.New(db, s)
			if err == nil {
				_, err = engine.Compact(ctx, txn.NewSlice(c.name, c.history), opts)
			}
			return err
		}
	}
	if c.tokens < c.window {
		return []contender{
			{name: "one call", run: func(ctx context.Context, s txn.Summarizer, c *course) error { return oneCall(ctx, s, c.span) }},
			{name: "chunking", run: chunks(3)},
			{name: "**compactx**", run: ours(txn.Options{})},
			{name: "compactx `fold`", run: ours(txn.Options{Strategy: txn.Fold})},
		}
	}
	return []contender{
		{name: "byte fold", run: fold},
		{name: "chunking", run: chunks(3)},
		{name: "**compactx**", run: ours(txn.Options{})},
		{name: "compactx `fold`", run: ours(txn.Options{Strategy: txn.Fold})},
		{name: "compactx, 3 at a time", run: ours(txn.Options{Concurrency: 3})},
		{name: "chunking, 12 at a time", run: chunks(12)},
	}
}

// A finish is how a contender did.
type finish struct {
	seconds               float64
	calls, billed, output int
	err                   error
}

// against returns how many times as fast as a baseline f was, if both finished.
func (f finish) against(baseline finish) string {
	if f.err != nil || baseline.err != nil {
		return ""
	}
	return fmt.Sprintf("%.2fx", baseline.seconds/f.seconds)
}

func (who contender) race(ctx context.Context, c *course, counts lineCounts, scale float64) finish {
	mock := newSlowProvider(c.window, counts, scale)
	server := httptest.NewServer(mock)
	defer server.Close()
	start := time.Now()
	s, err := provider.New(ctx, provider.Config{
		Protocol: provider.OpenAI, BaseURL: mockprovider.BaseURL(server.URL, mockprovider.OpenAI), Model: "m", Limits: guard.Limits{Window: c.window},
	})
	if err == nil {
		err = who.run(ctx, s, c)
	}
	mock.mu.Lock()
	defer mock.mu.Unlock()
	return finish{time.Since(start).Seconds() / scale, mock.calls, mock.billed, mock.output, err}
}

func raceStrategies(ctx context.Context, dir string, scale float64) error {
	sources, err := openCorpus(ctx)
	if err != nil {
		return err
	}
	for _, c := range []*course{
		{name: "150k tokens, a window of 200k", tokens: 150_000, window: 200_000},
		{name: "0.5M tokens, a window of 376k", tokens: 500_000, window: 376_000},
		{name: "1M tokens, a window of 200k", tokens: 1_000_000, window: 200_000},
		{name: "6.2M tokens, a window of 850k", tokens: 6_200_000, window: 850_000},
	} {
		counts, field := lineCounts{}, contenders(dir, c)
		c.fill(sources, counts)

		// Contenders mostly wait, so they overlap. Each starts when the last has done its packing.
		finishes := make([]finish, len(field))
		var running sync.WaitGroup
		for i, who := range field {
			running.Go(func() { finishes[i] = who.race(ctx, c, counts, scale) })
			time.Sleep(3 * time.Second)
		}
		running.Wait()

		heading(fmt.Sprintf("%s (%.1f MB of text)", c.name, float64(c.bytes)/1e6), "Contender", "Seconds", "Against "+field[0].name, "Against chunking", "Calls", "Tokens billed, in", "and out")
		for i, f := range finishes {
			seconds := fmt.Sprintf("%.1f", f.seconds)
			if f.err != nil {
				seconds = "fails: " + string(diag.CodeOf(f.err))
			}
			row(field[i].name, seconds, f.against(finishes[0]), f.against(finishes[1]), fmt.Sprint(f.calls), fmt.Sprintf("%.3fM", float64(f.billed)/1e6), fmt.Sprint(f.output))
		}
	}
	return nil
}
