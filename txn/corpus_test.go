package txn_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/txn"
)

// eachRealSession runs test on the sessions of real work that match pattern.
func eachRealSession(t *testing.T, pattern string, test func(*testing.T, history.History)) {
	paths, _ := filepath.Glob(filepath.Join(logtest.Outside(t, "COMPACTX_TEST_CORPUS"), "sessions", "*", pattern))
	if len(paths) == 0 {
		t.Fatal("the corpus has no real sessions")
	}
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path))+"/"+filepath.Base(path), func(t *testing.T) {
			src, err := file.Open(path, file.Options{})
			if err != nil {
				t.Fatal(err)
			}
			snapshot, err := src.Snapshot(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			snapshot.History.Window = 0
			test(t, snapshot.History)
		})
	}
}

func TestRealSessionsKeepTheUsersWordsAndTheFilesEdited(t *testing.T) {
	editing := regexp.MustCompile(`(?i)^(multi)?edit$|^write$`)
	slashCommand := regexp.MustCompile(`<command-name>(/.*?)<`)
	eachRealSession(t, "real-*", func(t *testing.T, h history.History) {
		w := worldOf(t, 200_000, h)
		result := w.commit(txn.Options{KeepTokens: txn.KeepNothing})
		_, dir, _ := strings.Cut(result.Checkpoint, "Relative paths are in ")
		dir, _, _ = strings.Cut(dir, "\n")
		var wanted []string
		for _, m := range h.Messages[:result.ReplacedMessages] {
			for _, part := range m.Parts {
				var args struct {
					Path     string `json:"path"`
					FilePath string `json:"file_path"`
				}
				typed := m.Role == history.User && part.Kind == history.Text && utf8.RuneCountInString(part.Text) < 500
				switch command := slashCommand.FindStringSubmatch(part.Text); {
				case typed && command != nil && command[1] == "/context": // it says nothing to the agent
				case typed && command != nil:
					wanted = append(wanted, "<typed>"+command[1])
				case typed:
					wanted = append(wanted, part.Text)
				case editing.MatchString(part.Name) && json.Unmarshal([]byte(part.Text), &args) == nil:
					path := args.Path + args.FilePath
					if dir != "" {
						path = strings.TrimPrefix(path, dir+"/")
					}
					wanted = append(wanted, "\n"+path+"\n")
				}
			}
		}
		for _, text := range wanted {
			if !strings.Contains(result.Checkpoint, text) {
				t.Errorf("the checkpoint lacks %q", text)
			}
		}
		t.Logf("%d messages and edits, in a checkpoint of %d tokens: %+v", len(wanted), mockprovider.O200k(result.Checkpoint), result.Pinned)
	})
}

func TestRealSessionsCostLessWithReferences(t *testing.T) {
	eachRealSession(t, "real-long.*", func(t *testing.T, h history.History) {
		var tokens, calls [2]int
		for i, inFull := range []bool{true, false} {
			result := worldOf(t, 200_000, h).commit(txn.Options{SendRepeats: inFull})
			tokens[i], calls[i] = result.Usage.Input, result.Calls
		}
		if tokens[1] > tokens[0] {
			t.Error("references cost more")
		}
		t.Logf("%d tokens in %d calls in full, %d in %d with references: %.1f%% fewer",
			tokens[0], calls[0], tokens[1], calls[1], 100-100*float64(tokens[1])/float64(tokens[0]))
	})
}
