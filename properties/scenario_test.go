package properties

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
)

var update = flag.Bool("update", false, "rewrite the scenarios with what they do now")

func TestScenarios(t *testing.T) {
	paths, _ := filepath.Glob("../testdata/scenarios/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no scenarios")
	}
	stage := Suite{}.stage(t)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			var got string
			synctest.Test(t, func(*testing.T) { got, err = stage.Play(string(want)) })
			if err == nil && *update {
				err = os.WriteFile(path, []byte(got), 0o644)
			} else if err == nil && got != string(want) {
				t.Errorf("it plays differently now. Run with -update, and review the change:\n%s", got)
			}
			if err != nil {
				t.Errorf("%v\n%s", err, got)
			}
		})
	}
}
