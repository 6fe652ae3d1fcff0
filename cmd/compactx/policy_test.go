package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/store/sqlstore"
)

func runPolicy(t *testing.T, store, line string) (status int, stdout, stderr string) {
	config := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(config, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	var out, errs strings.Builder
	status = run(t.Context(), append([]string{"policy", "--store", store, "--config", config}, strings.Fields(line)...),
		&app{stdout: &out, stderr: &errs, getenv: func(name string) string { return map[string]string{"COMPACTX_ACCEPT_LOSS": "true"}[name] }})
	return status, out.String(), errs.String()
}

func TestPolicyStatesTheLossBeforeItIsTurnedOn(t *testing.T) {
	testdb.Each(t, func(t *testing.T, store string) {
		db := testdb.Open(t, store)
		session, err := db.Session(t.Context(), "s", sqlstore.SessionOptions{})
		if err == nil {
			err = session.Append(t.Context(), history.Message{Role: history.Assistant, Parts: []history.Part{{Kind: history.SealedReasoning}}})
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, step := range []struct {
			line           string
			status         int
			stdout, stderr string
		}{
			{"session:s on", 2, "", proof.PolicyDisclosure + "\ncompactx: invalid-option"}, // a variable gives no consent
			{"session:s", 0, "is off for session:s, which has 1 message with", ""},
			{"default on --accept-loss", 0, "is on for new sessions", proof.Disclosure},
			{"session:s --json", 0, `{"target":"session:s","visible_history":false,"encrypted_messages":1,"covers_turns":true}`, ""},
			{"session:s on --accept-loss", 0, "is on for session:s", proof.Disclosure},
			{"default off", 0, "is off for new sessions", ""},
			{"session:s", 0, "is on for session:s", ""},
			{"session:s off", 0, "is off for session:s", ""},
			{"session:s maybe", 2, "", "compactx: invalid-option"},
			{"history.json on --accept-loss", 2, "", "compactx: invalid-option"},
			{"session:other off --json", 2, `"code":"unknown-session"`, "compactx: unknown-session"},
		} {
			status, stdout, stderr := runPolicy(t, store, step.line)
			if status != step.status || !strings.Contains(stdout, step.stdout) || !strings.HasPrefix(stderr, step.stderr) {
				t.Errorf("policy %s: exit %d\n%s%s", step.line, status, stdout, stderr)
			}
		}
	})
}

func TestPolicyIsShownWithoutMakingAStore(t *testing.T) {
	store := testdb.SQLite(t)
	if status, stdout, stderr := runPolicy(t, store, "default"); status != 0 || !strings.Contains(stdout, "is off") {
		t.Errorf("exit %d\n%s%s", status, stdout, stderr)
	}
	if _, err := os.Stat(store); err == nil {
		t.Error("a store was made")
	}
}
