package agentlog_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

func TestALogBelongsToTheFolderThatLinksToIt(t *testing.T) {
	root := agentlog.Root{Variable: "AGENT_HOME", Default: ".agent", Logs: []string{"logs"}, Depth: 2}
	home := logtest.Home(t, root)
	moved := filepath.Join(home.Dir, "moved")
	t.Setenv(root.Variable, moved)
	logtest.Store(t, moved, "settings", nil)
	log := logtest.Store(t, home.Dir, "disk/a/log", nil)
	if got := root.Of(log.Path); got != "" {
		t.Errorf("without a link: %q", got)
	}
	if err := os.Symlink(filepath.Join(home.Dir, "disk"), filepath.Join(moved, "logs")); err != nil {
		t.Skip(err)
	}
	if got := root.Command(root.Of(log.Path), "", "agent").Env; !slices.Equal(got, []string{"AGENT_HOME=" + moved}) {
		t.Errorf("with one: %q", got)
	}
}
