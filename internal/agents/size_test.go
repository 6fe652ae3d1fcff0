package agents

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

// A request is the place in a log before a reply, and what the provider counted for it.
type request struct {
	offset, counted int
	compacted       bool // it is the first since the agent's own compaction
}

// requests finds them in a log of Claude Code, Codex or pi, without the readers' help.
func requests(data []byte) (all []request) {
	var (
		offset, start int
		compacted     bool
		replies       = map[string]bool{}
	)
	add := func(at int, usage jsontree.Value, names ...string) {
		r := request{offset: at, compacted: compacted}
		for _, name := range names {
			r.counted += jsonl.Int(usage.Get(name))
		}
		if r.counted > 0 && at > 0 {
			all, compacted = append(all, r), false
		}
	}
	for line := range bytes.Lines(data) {
		r, _ := jsontree.Parse(line)
		m, item := r.Get("message"), r.Get("payload")
		switch kind := r.Get("type"); {
		case r.Get("subtype").Is("compact_boundary"), kind.Is("compacted"), kind.Is("compaction"):
			compacted = true
		case kind.Is("assistant") && !replies[m.Get("id").Text()] && !r.Get("isSidechain").IsTrue():
			replies[m.Get("id").Text()] = true
			add(offset, m.Get("usage"), "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
		case kind.Is("message"):
			add(offset, m.Get("usage"), "input", "cacheRead", "cacheWrite")
		case kind.Is("response_item") && start == 0 && (item.Get("role").Is("assistant") || item.Get("type").Is("reasoning") || item.Get("name").Exists()):
			start = offset
		case item.Get("type").Is("token_count") && item.Get("info").IsObject():
			add(start, item.Get("info", "last_token_usage"), "input_tokens")
			start = 0
		}
		offset += len(line)
	}
	return all
}

// TestSizesAgreeWithTheProvider cuts real logs before their requests. It takes one
// in ten unless it is verbose, and always the first after a compaction.
func TestSizesAgreeWithTheProvider(t *testing.T) {
	corpus := logtest.Outside(t, "COMPACTX_TEST_CORPUS")
	paths := append(agentlog.Glob(corpus, "corpus/*.jsonl"), agentlog.Glob(corpus, "sessions/pi/real-*.jsonl")...)
	var all, afterCompaction []float64
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		opening, _ := agentlog.ReadOpening(bytes.NewReader(data))
		var misses []float64
		for i, r := range requests(data) {
			if i%10 != 5 && !r.compacted && !testing.Verbose() {
				continue
			}
			size := logtest.Read(t, Recognise(opening), data[:r.offset]).History().Tokens()
			miss := float64(size-r.counted) / float64(r.counted)
			if misses = append(misses, math.Abs(miss)); r.compacted {
				afterCompaction = append(afterCompaction, math.Abs(miss))
				t.Logf("%s: %d for %d after a compaction, %+.1f%%", filepath.Base(path), size, r.counted, 100*miss)
			}
		}
		expectWithin(t, filepath.Base(path), misses, 0.05, 0.15)
		all = append(all, misses...)
	}
	expectWithin(t, "all", all, 0.05, 0.15)
	expectWithin(t, "after a compaction", afterCompaction, 0.2, 0.2)
}

func expectWithin(t *testing.T, name string, misses []float64, median, nineInTen float64) {
	t.Helper()
	if len(misses) == 0 {
		t.Fatalf("%s: no request", name)
	}
	slices.Sort(misses)
	report, middle, high := t.Logf, misses[len(misses)/2], misses[len(misses)*9/10]
	if middle > median || high > nineInTen {
		report = t.Errorf
	}
	report("%s: %d requests, off by %.2f%% at the median and %.2f%% for nine in ten", name, len(misses), 100*middle, 100*high)
}
