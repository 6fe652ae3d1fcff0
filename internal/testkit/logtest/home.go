package logtest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/compactx/compactx/internal/agents/agentlog"
)

// Home gives the process an empty home, in which an agent has its default folder.
func Home(t *testing.T, root agentlog.Root) agentlog.Home {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", dir)
	t.Setenv("USERPROFILE", dir)
	t.Setenv(root.Variable, "")
	return agentlog.Home{Dir: dir, Getenv: os.Getenv}
}

// Store writes a file under a folder.
func Store(t testing.TB, folder, name string, data []byte) agentlog.File {
	t.Helper()
	f := File(data)
	f.Path = filepath.Join(folder, name)
	if err := os.MkdirAll(filepath.Dir(f.Path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(f.Path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return f
}

// Open reads a stored log that must be sound.
func Open(t testing.TB, agent agentlog.Agent, f agentlog.File) agentlog.Log {
	t.Helper()
	log, err := agent.Read(t.Context(), f)
	if err != nil {
		t.Fatal(err)
	}
	return log
}
