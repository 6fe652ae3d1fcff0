package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/story"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/txn"
)

// This part scores a compaction with no model. It cuts a real session short and
// compacts what is left. The rest of the log shows which identifiers from before
// the cut the agent went on to use, and the score is the share of those that the
// result still holds.

const (
	qualityWindow = 200_000
	// lookAhead is how many of the agent's later texts and calls are searched.
	lookAhead = 60
	// leastNeeded is the fewest identifiers that make a cut worth scoring.
	leastNeeded = 10
)

// identifier matches file names, names in camel or snake case, and hashes. It is
// written apart from the summariser's own notion of one.
var identifier = regexp.MustCompile(`[\w-]+\.(?:go|md|json|toml|ya?ml|tsx?|js|py|sh)\b|\b\w*[a-z][A-Z]\w+|\b[A-Za-z0-9]+_\w+|\b[0-9a-f]{7,40}\b`)

// A score is how many of the identifiers that were needed a result holds, in so many tokens.
type score struct{ held, needed, tokens, cuts int }

func (s score) plus(t score) score {
	return score{s.held + t.held, s.needed + t.needed, s.tokens + t.tokens, s.cuts + t.cuts}
}

func (s score) String() string {
	if s.cuts == 0 {
		return ""
	}
	return fmt.Sprintf("%d%% in %.1fk", 100*s.held/s.needed, float64(s.tokens)/float64(s.cuts)/1000)
}

func scoreOf(needed []string, result []history.Message) score {
	s, text := score{needed: len(needed), tokens: history.History{Messages: result}.Tokens(), cuts: 1}, textOf(result)
	for _, name := range needed {
		if strings.Contains(text, name) {
			s.held++
		}
	}
	return s
}

func textOf(messages []history.Message) string {
	var b strings.Builder
	for _, m := range messages {
		for _, part := range m.Parts {
			b.WriteString(unescaped.Replace(part.Text) + "\n")
		}
	}
	return b.String()
}

// unescaped keeps the escapes in a call's JSON from joining the word after them.
var unescaped = strings.NewReplacer(`\n`, " ", `\t`, " ")

// scores are those of the checkpoint alone, of the default result, of a plain tail
// as large as each, and of the agent's own summary.
type scores [5]score

func (s *scores) add(t scores) {
	for i := range s {
		s[i] = s[i].plus(t[i])
	}
}

func (s scores) print(name string) {
	if s[0].cuts > 0 {
		row(name, fmt.Sprint(s[0].cuts), s[0].String(), s[1].String(), s[2].String(), s[3].String(), s[4].String())
	}
}

// A session is a log, and the conversation in it from start to end.
type session struct {
	lines [][]byte
	told  []history.Message
	dir   string // for scratch files
}

// open returns the source that the first lines of the session make.
func (l session) open(lines int) (*file.Source, error) {
	path := filepath.Join(l.dir, "cut.jsonl")
	if err := os.WriteFile(path, bytes.Join(l.lines[:lines], nil), 0o600); err != nil {
		return nil, err
	}
	return file.Open(path, file.Options{})
}

// tell returns what is visible in the first lines of the log, and all that led to it.
func (l session) tell(ctx context.Context, lines int) (visible, told []history.Message, err error) {
	src, err := l.open(lines)
	if err != nil {
		return nil, nil, err
	}
	snapshot, err := src.Snapshot(ctx)
	s := story.Read(snapshot.History.Messages, func(visit func(history.Message)) error { return src.Replaced(ctx, visit) })
	return s.Visible, s.Retell(s.Visible, true), err
}

// needed returns the identifiers of past that the agent went on to use.
func (l session) needed(past []history.Message) (names []string) {
	last, before, uses := 0, textOf(past), 0
	for _, m := range past {
		last = max(last, m.Number)
	}
	for _, m := range l.told {
		for _, part := range m.Parts {
			if m.Number > last && m.Role == history.Assistant && (part.Kind == history.Text || part.Kind == history.Call) && uses < lookAhead {
				uses++
				names = append(names, identifier.FindAllString(argumentNames.ReplaceAllString(unescaped.Replace(part.Text), ""), -1)...)
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !strings.Contains(before, name) })
}

// argumentNames are the keys of a call's JSON, which come from the tool and not from the work.
var argumentNames = regexp.MustCompile(`[{,] ?"\w+":`)

// cut scores the compactions of the log's first lines.
func (l session) cut(ctx context.Context, lines int) (s scores, needed []string, _ error) {
	visible, past, err := l.tell(ctx, lines)
	if needed = l.needed(past); err != nil || len(needed) < leastNeeded {
		return s, nil, err
	}
	for i, keep := range []int{txn.KeepNothing, 0} {
		src, err := l.open(lines)
		if err != nil {
			return s, nil, err
		}
		engine, _ := txn.New(new(store.Memory), extractive.Summarizer{}) // both are there
		result, err := engine.Compact(ctx, txn.Preview(src), txn.Options{TargetWindow: qualityWindow, KeepTokens: keep})
		if err != nil || !result.Committed() {
			return scores{}, nil, err
		}
		s[2*i] = scoreOf(needed, append([]history.Message{history.Say(history.User, result.Checkpoint)}, visible[result.ReplacedMessages:]...))
		s[2*i+1] = scoreOf(needed, tailOf(past, s[2*i].tokens))
	}
	return s, needed, nil
}

func tailOf(messages []history.Message, tokens int) []history.Message {
	var meter history.Meter
	for i, m := range slices.Backward(messages) {
		tokens -= meter.Message(m)
		if tokens < 0 {
			return messages[i+1:]
		}
	}
	return messages
}

// score returns the scores at evenly spaced cuts, and where the agent compacted.
func (l session) score(ctx context.Context) (spaced, own scores, _ error) {
	for tenth := 3; tenth <= 9; tenth++ {
		s, _, err := l.cut(ctx, len(l.lines)*tenth/10)
		if err != nil {
			return spaced, own, err
		}
		spaced.add(s)
	}
	for i, line := range l.lines {
		if !bytes.Contains(line, []byte(`"isCompactSummary":true`)) {
			continue
		}
		s, needed, err := l.cut(ctx, i-1) // the line before a summary is its boundary
		if err != nil {
			return spaced, own, err
		}
		summary, _, err := l.tell(ctx, i+1)
		if err != nil {
			return spaced, own, err
		}
		if needed != nil {
			s[4] = scoreOf(needed, summary)
			own.add(s)
		}
	}
	return spaced, own, nil
}

func scoreQuality(ctx context.Context, dir, corpus string) error {
	paths, _ := filepath.Glob(filepath.Join(corpus, "corpus", "*.jsonl")) // the pattern is sound
	results := map[string][2]scores{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		l := session{lines: slices.Collect(bytes.Lines(data)), dir: dir}
		if _, l.told, err = l.tell(ctx, len(l.lines)); err != nil {
			fmt.Printf("\n%s is left out: %v\n", filepath.Base(path), err)
			continue
		}
		spaced, own, err := l.score(ctx)
		if err != nil {
			return err
		}
		results[path] = [2]scores{spaced, own}
	}
	for i, title := range []string{"Identifiers held, at each tenth of a session from the third", "Identifiers held, where the agent itself compacted"} {
		heading(title, "Session", "Cuts", "Checkpoint alone", "A tail of that size", "Default result", "A tail of that size", "Its own summary")
		var all scores
		for _, path := range paths {
			results[path][i].print(strings.TrimSuffix(filepath.Base(path), ".jsonl"))
			all.add(results[path][i])
		}
		all.print("**All**")
	}
	return nil
}
