//go:build linux

package crashtest

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store/sqlite"
)

// scratch holds the binary and every rig. Another user may enter it.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "crashtest"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch)
	if err := os.Chmod(scratch, 0o755); err != nil {
		log.Panic(err)
	}
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", scratch, "../../../cmd/compactx").CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, out)
	}
	m.Run()
}

// These are planted in every rig.
const (
	historySecret = "history-secret-7f3a"
	keySecret     = "sk-key-secret-91c2"
	bodySecret    = "body-secret-5d08"
)

const window = 4000

// A rig is a history that takes several calls, a store and a provider.
type rig struct {
	*testing.T
	dir, file, store string
	original         []byte
	provider         *mockprovider.Provider
	url              string

	user  *syscall.Credential // to run as, if not ourselves
	shell string              // a command to run first, in the same process
}

func newRig(t *testing.T, script func(mockprovider.Request, *mockprovider.Reply)) *rig {
	dir, err := os.MkdirTemp(scratch, "rig") //nolint:usetesting // another user cannot enter a t.TempDir
	r := &rig{T: t, dir: dir, file: filepath.Join(dir, "work", "history.jsonl"), store: filepath.Join(dir, "state", "journal.db"), original: conversation()}
	r.must(err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	r.must(os.Mkdir(filepath.Dir(r.file), 0o700))
	r.must(os.Mkdir(filepath.Dir(r.store), 0o700))
	r.must(os.WriteFile(r.file, r.original, 0o600))
	r.provider = &mockprovider.Provider{
		Window: window, Key: keySecret, Count: mockprovider.PerBytes(4),
		Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
			if reply.Text = fmt.Sprintf("reply %d: the steps so far went well. %s", req.Number, reply.Text); script != nil {
				script(req, reply)
			}
		},
	}
	r.url = r.provider.Start(t, mockprovider.OpenAI)
	return r
}

const steps = 40

// fact returns what only the result of step i says.
func fact(i int) string { return fmt.Sprintf("finding-%03d", i) }

func conversation() []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, `{"role":"system","content":"Be brief."}`+"\n"+`{"role":"user","content":"Deploy with the token %s."}`+"\n", historySecret)
	for i := range steps {
		fmt.Fprintf(&b, `{"role":"assistant","content":null,"tool_calls":[{"id":"c%d","type":"function","function":{"name":"run","arguments":"{}"}}]}`+"\n", i)
		fmt.Fprintf(&b, `{"role":"tool","tool_call_id":"c%d","content":"%s %s %s"}`+"\n", i, fact(i), historySecret, strings.Repeat("the step ran and printed this. ", 25))
	}
	b.WriteString(`{"role":"assistant","content":"It is deployed."}` + "\n")
	return b.Bytes()
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(scratch, "compactx"), append(args, "--store", r.store)...)
	if r.shell != "" {
		cmd = exec.Command("/bin/sh", append([]string{"-c", r.shell + `; exec "$@"`, "sh"}, cmd.Args...)...)
	}
	cmd.Env, cmd.SysProcAttr = []string{"HOME=" + r.dir, "OPENAI_API_KEY=" + keySecret}, &syscall.SysProcAttr{Credential: r.user}
	return cmd
}

// engine returns a command line with the flags that name the provider.
func (r *rig) engine(args ...string) []string {
	return append(args, "--provider", "openai", "--base-url", r.url, "--model", "mock", "--context-window", fmt.Sprint(window))
}

func (r *rig) compactCommand() *exec.Cmd {
	return r.command(r.engine("compact", r.file, "--in-place", "--json")...)
}

// An outcome is what compact prints.
type outcome struct {
	State fsm.State `json:"state"`
	Code  diag.Code `json:"code"`
	Hint  string    `json:"hint"`
}

// compact runs one compaction to its end. It is safe to call from any goroutine.
func (r *rig) compact() (o outcome) {
	r.Helper()
	out, exit := r.compactCommand().Output()
	if err := json.Unmarshal(out, &o); err != nil || (exit == nil) != (o.Code == "") || o.Code != "" && (!o.Code.Known() || o.Hint == "") {
		r.Errorf("compact ended with %v, and printed %q", exit, out)
	}
	return o
}

// compacted reports whether the file is the new history, and fails unless it
// is that or the old one, whole.
func (r *rig) compacted() bool {
	r.Helper()
	now, err := os.ReadFile(r.file)
	r.must(err)
	if bytes.Equal(now, r.original) {
		return false
	}
	lines := bytes.SplitAfterN(now, []byte("\n"), 3)
	whole := len(lines) == 3 && bytes.HasPrefix(r.original, lines[0]) && bytes.Contains(lines[1], []byte("the steps so far went well")) &&
		bytes.Contains(lines[2], []byte(fact(steps-1))) && bytes.HasSuffix(r.original, lines[2])
	if err := mockprovider.Accept(mockprovider.OpenAI, now, window); err != nil || !whole {
		r.Fatalf("the history is neither the old one nor the new (%v):\n%s", err, now)
	}
	return true
}

// finishes checks that the next run ends the work, and that the journal then
// shows one commit, nothing open and no fault. It returns the markers.
func (r *rig) finishes() []marker.Marker {
	r.Helper()
	if o := r.compact(); o.Code != "" || !r.compacted() {
		r.Fatalf("the next run did not finish: %+v", o)
	}
	var audit marker.Verification
	out, err := r.command("audit", "--verify", "--json").Output()
	if err != nil || json.Unmarshal(out, &audit) != nil || audit.Markers == 0 || audit.Unclosed > 0 {
		r.Fatalf("audit --verify ended with %v, and printed %s", err, out)
	}
	db, err := sqlite.OpenReadOnly(r.Context(), r.store)
	r.must(err)
	defer db.Close()
	markers, err := marker.Collect(r.Context(), db, marker.Query{WithText: true})
	r.must(err)
	if commits := count(markers, fsm.Applied); commits != 1 {
		r.Fatalf("the journal shows %d commits", commits)
	}
	r.paidOnce(markers)
	return markers
}

func count(markers []marker.Marker, event fsm.Event) int {
	return len(slices.DeleteFunc(slices.Clone(markers), func(m marker.Marker) bool { return m.Event != event }))
}

// paidOnce checks the provider's own record of requests against the journal.
func (r *rig) paidOnce(markers []marker.Marker) {
	r.Helper()
	requests := r.provider.Requests()
	if charged := count(markers, fsm.Dispatch); len(requests) > charged {
		r.Fatalf("the provider got %d calls, and the journal has %d", len(requests), charged)
	}
	summaries := 0
	for _, m := range markers {
		var number int
		if _, err := fmt.Sscanf(m.Text, "reply %d", &number); err != nil {
			continue
		}
		summaries++
		for i := range steps {
			holds := func(req mockprovider.Request) bool { return strings.Contains(req.Text, "]]\n"+fact(i)) } // and not a quotation of it
			if holds(requests[number-1]) && slices.ContainsFunc(requests[number:], holds) {
				r.Fatalf("step %d was sent again after reply %d was journaled", i, number)
			}
		}
	}
	if summaries < 2 {
		r.Fatalf("%d summaries were journaled, of a history that takes several calls", summaries)
	}
}
