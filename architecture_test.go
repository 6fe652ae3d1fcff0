package compactx_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/compactx/compactx/"

// layers are the folders from the bottom up. A package may import its own layer and those below.
var layers = [][]string{
	{"diag"}, {"history"}, {"proof"}, {"guard"}, {"fsm"}, {"marker"}, {"txn"},
	{"provider", "store"}, {"host"}, {"properties"}, {"cmd"},
}

// layer returns the layer of a package, or -1 if it is internal or not ours.
func layer(path string) int {
	rest, ours := strings.CutPrefix(path, module)
	folder, _, _ := strings.Cut(rest, "/")
	return slices.IndexFunc(layers, func(folders []string) bool { return ours && slices.Contains(folders, folder) })
}

// list returns, for each package, the paths in one of its go list fields.
func list(t *testing.T, field string) map[string][]string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		packages[paths[0]] = paths[1:]
	}
	return packages
}

func TestImportsPointOneWay(t *testing.T) {
	// Dependencies are transitive, so an internal package cannot carry an import upward.
	for path, dependencies := range list(t, "Deps") {
		for _, dependency := range dependencies {
			if layer(path) >= 0 && layer(dependency) > layer(path) {
				t.Errorf("%s depends on %s", path, dependency)
			}
		}
	}
}

func TestEngineLinksNoDatabaseOrCommandLine(t *testing.T) {
	packages := list(t, "Deps")
	for _, name := range []string{"txn", "host"} {
		dependencies := packages[module+name]
		if len(dependencies) == 0 {
			t.Fatalf("%s was not listed", name)
		}
		for _, dependency := range dependencies {
			for _, heavy := range []string{"modernc.org/", "github.com/jackc/", "github.com/pressly/", "github.com/spf13/"} {
				if strings.HasPrefix(dependency, heavy) {
					t.Errorf("%s links %s", name, dependency)
				}
			}
		}
	}
}

func TestOnlyFSMSeesItsLibrary(t *testing.T) {
	for path, imports := range list(t, "Imports") {
		if slices.Contains(imports, "github.com/looplab/fsm") != (path == module+"fsm") {
			t.Errorf("%s imports %v", path, imports)
		}
	}
}
