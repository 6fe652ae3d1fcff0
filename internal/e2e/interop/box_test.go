package interop

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

var binaries string // a folder for the run

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "interop"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaries)
	m.Run()
}

var build = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-o", binaries, "../../../cmd/compactx").CombinedOutput()
})

// A box is a scratch folder in which an agent runs: home/ is its home, and
// app/ its project.
type box struct {
	*testing.T
	dir string
	// settings choose another release of an agent or another model, as PI=pi-next does.
	settings []string
}

func newBox(t *testing.T) box {
	if out, err := build(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return box{T: t, dir: t.TempDir()}
}

func (b box) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b box) path(name string) string { return filepath.Join(b.dir, name) }

func (b box) write(name string, data []byte) string {
	b.Helper()
	b.check(os.MkdirAll(filepath.Dir(b.path(name)), 0o700))
	b.check(os.WriteFile(b.path(name), data, 0o600))
	return b.path(name)
}

func (b box) read(path string) []byte {
	b.Helper()
	data, err := os.ReadFile(path)
	b.check(err)
	return data
}

func (b box) parse(data []byte) jsontree.Value {
	b.Helper()
	v, err := jsontree.Parse(data)
	b.check(err)
	return v
}

// records returns the lines of a mock's log, and empties it.
func (b box) records(name string) []jsontree.Value {
	b.Helper()
	values, err := jsontree.ParseAll(b.read(b.path(name)))
	b.check(err)
	b.write(name, nil)
	return values
}

// rig returns the path of a file among the rigs.
func (b box) rig(name string) string {
	return filepath.Join(logtest.Outside(b, "COMPACTX_TEST_RIGS"), name)
}

// run runs a program that must succeed, and returns its output.
func (b box) run(program string, args ...string) []byte {
	b.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(b.Context(), program, args...)
	node := filepath.Join(os.Getenv("COMPACTX_TEST_RIGS"), "node", "bin")
	cmd.Dir, cmd.Stderr = b.dir, &stderr
	cmd.Env = []string{"HOME=" + b.path("home"), fmt.Sprintf("PATH=%s%c%s", node, os.PathListSeparator, os.Getenv("PATH"))}
	cmd.Env = append(cmd.Env, b.settings...)
	out, err := cmd.Output()
	if err != nil {
		b.Fatalf("%s %.200s: %v\n%.2000s\n%.2000s", filepath.Base(program), strings.Join(args, " "), err, out, &stderr)
	}
	return out
}

// compactx runs a command in the box's home, and returns what it reports.
func (b box) compactx(args ...string) jsontree.Value {
	b.Helper()
	return b.parse(b.run(filepath.Join(binaries, "compactx"), append(args, "--json")...))
}

// boxed runs a command beside the mock that Claude Code, Codex and pi share.
// The command may start with settings of that mock, such as WINDOW=1000.
func (b box) boxed(command ...string) []request {
	b.Helper()
	b.run(b.rig("agents/box.sh"), append([]string{b.dir}, command...)...)
	return b.requests()
}

// requests returns those that the shared mock has logged, and empties its log.
func (b box) requests() (requests []request) {
	b.Helper()
	for _, r := range b.records("req.jsonl") {
		if !r.Get("kind").Is("other") {
			requests = append(requests, request{r.Get("body"), r.Get("kind").Is("compact"), r.Get("over").IsTrue()})
		}
	}
	return requests
}

// allText returns every string in v, one after another.
func allText(v jsontree.Value) string {
	var text strings.Builder
	var add func(jsontree.Value)
	add = func(v jsontree.Value) {
		text.WriteString(v.Text())
		for _, member := range v.Members() {
			add(member)
		}
		for item := range v.Items() {
			add(item)
		}
	}
	add(v)
	return text.String()
}

func length(array jsontree.Value) (n int) {
	for range array.Items() {
		n++
	}
	return n
}
