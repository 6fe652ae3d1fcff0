package main

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// Two baselines are the algorithms of two DSH plugins, written again here from
// their documentation, at their defaults. They use our HTTP client, and keep
// no journal. Each takes the span as the texts of its balanced units.

func ask(ctx context.Context, s txn.Summarizer, outputCap int, texts ...string) (string, error) {
	prompt := strings.Join(texts, "\n") + "\nSummarise the above."
	reply, err := s.Summarize(ctx, txn.Request{Purpose: marker.PurposeSegment, MaxOutputTokens: outputCap, Prompt: prompt})
	return reply.Text, err
}

// oneCall is what every agent does by itself, while the span still fits a call.
func oneCall(ctx context.Context, s txn.Summarizer, units []string) error {
	const outputCap = 8192
	_, err := ask(ctx, s, outputCap, units...)
	return err
}

// fitting returns how many of the first texts fit in so many bytes.
func fitting(texts []string, bytes int) int {
	for i, text := range texts {
		bytes -= len(text)
		if bytes < 0 {
			return i
		}
	}
	return len(texts)
}

// byteFold is dsh-github-copilot's recovery: a fold that prices a byte as a
// token and stops at 16 calls.
func byteFold(ctx context.Context, s txn.Summarizer, units []string) error {
	const outputCap, maxCalls = 8192, 16
	budget := guard.Limits{Window: s.Route().Limits.Window}.InputBudget(outputCap)
	var summary string
	for range maxCalls {
		n := fitting(units, budget-len(summary))
		var err error
		if summary, err = ask(ctx, s, outputCap, slices.Concat([]string{summary}, units[:n])...); err != nil {
			return err
		}
		if units = units[n:]; len(units) == 0 {
			return nil
		}
	}
	return diag.CallLimit
}

// chunking is dsh-big-compact: chunks of 1.5 MB, so many at a time, each tried
// three times and then halved to a depth of two, and one merge.
func chunking(ctx context.Context, s txn.Summarizer, units []string, concurrency int) error {
	const chunkBytes, mergeCap = 1_500_000, 8000
	var chunks [][]string
	for len(units) > 0 {
		n := fitting(units, chunkBytes)
		chunks, units = append(chunks, units[:n]), units[n:]
	}
	summaries := make([]string, len(chunks))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i, chunk := range chunks {
		group.Go(func() (err error) {
			summaries[i], err = summariseChunk(groupCtx, s, chunk, 0)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, err := ask(ctx, s, mergeCap, summaries...)
	return err
}

func summariseChunk(ctx context.Context, s txn.Summarizer, units []string, depth int) (summary string, err error) {
	const chunkCap, tries, maxDepth = 6000, 3, 2
	for range tries {
		if summary, err = ask(ctx, s, chunkCap, units...); err == nil {
			return summary, nil
		}
	}
	if depth == maxDepth {
		return "", err
	}
	first, err := summariseChunk(ctx, s, units[:len(units)/2], depth+1)
	if err != nil {
		return "", err
	}
	second, err := summariseChunk(ctx, s, units[len(units)/2:], depth+1)
	return first + "\n" + second, err
}
