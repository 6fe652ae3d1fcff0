package codex

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/zframe"
)

var fileName = regexp.MustCompile(`^rollout-.*-([0-9a-f-]{36})(?:_([0-9a-f-]{36}))?\.jsonl(?:\.zst)?$`)

// named returns the thread that a file is named after, and the file's own ID.
// They differ after a revert. IDs sort by when they were made.
func named(path string) (thread, rollout string) {
	if match := fileName.FindStringSubmatch(filepath.Base(path)); match != nil {
		return match[1], cmp.Or(match[2], match[1])
	}
	return "", ""
}

func rollouts(folder string) []string {
	return slices.Concat(rolloutsIn(folder, "sessions/*/*/*"), rolloutsIn(folder, "archived_sessions"))
}

// rolloutsIn lists a plain file before its compressed twin, as Codex prefers it.
func rolloutsIn(folder, dirs string) []string {
	return slices.DeleteFunc(agentlog.Glob(folder, dirs+"/rollout-*"), func(path string) bool {
		return !fileName.MatchString(filepath.Base(path))
	})
}

// current returns the file that each thread goes on in.
func current(paths []string) map[string]string {
	files := map[string]string{}
	for _, path := range paths {
		thread, rollout := named(path)
		_, other := named(files[thread])
		if reverted := rollout != thread; other == "" || reverted && (other == thread || rollout > other) {
			files[thread] = path
		}
	}
	return files
}

// maxHeaderBytes is some hundred times the instructions that a header holds.
const maxHeaderBytes = 4 << 20

// header returns the payload of a rollout's first record, if it has one.
func header(data io.ReaderAt, size int64) jsontree.Value {
	var first jsontree.Value
	_ = zframe.Lines(data, size, func(r io.Reader) (err error) { // Read says what is wrong
		lines := bufio.NewScanner(io.LimitReader(r, maxHeaderBytes))
		lines.Buffer(nil, maxHeaderBytes)
		for lines.Scan() {
			if line := jsonl.Trim(lines.Bytes()); len(line) > 0 {
				first, err = jsontree.Parse(line)
				break
			}
		}
		return err
	})
	return first.Get("payload")
}

func headerAt(path string) jsontree.Value {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return jsontree.Value{}
	}
	f, err := os.Open(path)
	if err != nil {
		return jsontree.Value{}
	}
	defer f.Close()
	return header(f, info.Size())
}
