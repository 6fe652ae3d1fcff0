package claude

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// model returns the model that a reply names, as it was asked for.
func model(r jsontree.Value) string {
	if r.Get("message", "model").Is("<synthetic>") {
		return ""
	}
	return r.Get("requestedModel").Or(r.Get("message", "model")).Text()
}

// window parts a model's name from the suffix that asks for the long window.
func window(model string) (name string, tokens int) {
	if name, long := strings.CutSuffix(model, "[1m]"); long {
		return name, 1_000_000
	}
	return model, 0
}

// usage reads a reply's counts. If the server went round more than once they are
// sums, and only the last round says how large the history is.
func usage(v jsontree.Value) agentlog.Usage {
	for round := range v.Get("iterations").Items() {
		if round.Get("type").Is("message") {
			v = round
		}
	}
	count := func(name string) int { return jsonl.Int(v.Get(name)) }
	return agentlog.Usage{
		Input:  count("input_tokens") + count("cache_creation_input_tokens") + count("cache_read_input_tokens"),
		Output: count("output_tokens"),
	}
}

func (agent) FailureMark() string { return "isApiErrorMessage" }

func (agent) Failure(r jsontree.Value) string {
	if !r.Get("isApiErrorMessage").IsTrue() {
		return ""
	}
	return strings.Join([]string{
		r.Get("error").Text(), string(r.Get("apiErrorStatus").Raw()), r.Get("errorDetails").Text(), msgjson.Readable(r.Get("message", "content")),
	}, " ")
}

// usualHead is the median size of the system prompt and tools in published sessions.
const usualHead = 41_000

// account gives the history what the provider has said of it: on the chain, and in
// all that came before the chain's boundary.
func (l *log) account(ctx context.Context, f agentlog.File) {
	start, current := 0, map[*record]bool{}
	if l.chain[0].kind == boundary {
		start = l.chain[0].line
	}
	for _, r := range l.chain {
		current[r] = true
	}
	var standing agentlog.Standing
	for _, r := range l.tree.records {
		if r.original != "" || r.line > start && !current[r] {
			continue
		}
		standing.Uses(r.model)
		l.history.Model = cmp.Or(r.model, l.history.Model)
		switch {
		case r.kind == boundary:
			standing.Rewritten(r.offset)
		case r.model != "":
			standing.Answered(r.usage, r.offset)
		case r.failure != "":
			standing.Failed(r.failure, r.offset)
		}
	}
	usages := make([]agentlog.Usage, len(l.shown))
	for i, records := range l.shown {
		for _, r := range records {
			if r.line > start && r.original == "" && r.usage.Total() > 0 {
				usages[i] = r.usage
			}
		}
	}
	l.history.Model, l.history.Window = window(l.history.Model)
	standing.Describe(&l.history, usages)
	if first := l.chain[0]; first.kind != boundary && first.parent != "" {
		l.history.Counts.UsualHead = usualHead
	}
	if standing.Inherit(ctx, &l.history, Agent, f) {
		l.history.Counts.Earlier.Head += l.restoredTokens()
	}
}

// After its own compaction, Claude Code shows the model again the files that it
// last touched, unless they are long.
const (
	restoredFiles, maxRestoredTokens = 5, 5000
	listingBytesPerToken             = 3 // of source code with line numbers
)

// A touched file is one that a tool read or changed.
type touched struct {
	path string
	size int // of the whole file, in bytes
}

func touchedBy(result jsontree.Value) touched {
	if file := result.Get("file"); file.Exists() {
		shown, all := max(1, jsonl.Int(file.Get("numLines"))), jsonl.Int(file.Get("totalLines"))
		return touched{file.Get("filePath").Text(), len(file.Get("content").Raw()) * max(all, shown) / shown}
	}
	return touched{result.Get("filePath").Text(), len(result.Get("content").Or(result.Get("originalFile")).Raw())}
}

// restoredTokens estimates those files, for the releases that log no attachments.
func (l *log) restoredTokens() (total int) {
	if _, ours := l.history.Checkpoint(); ours || slices.ContainsFunc(l.tree.records, func(r *record) bool { return r.kind == aside }) {
		return 0
	}
	seen := map[string]bool{}
	for _, r := range slices.Backward(l.tree.records) {
		if file := r.touched; r.line < l.chain[0].line && file.path != "" && !seen[file.path] && len(seen) < restoredFiles {
			seen[file.path] = true
			if size := file.size / listingBytesPerToken; size <= maxRestoredTokens {
				total += size
			}
		}
	}
	return total
}
