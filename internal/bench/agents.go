package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
)

// This part times /compact inside the real agents, in real time. In its box an agent
// talks to a stopwatch, which is this program, and that to the rigs' mock.

const (
	stopwatchVariable = "BENCH_STOPWATCH" // the file that gets the time
	stopwatchAddress  = "127.0.0.1:8098"
	mockAddress       = "127.0.0.1:8099"
	// The time is from the answer to one prompt until the request with the other.
	promptBefore, promptAfter = "[chat] PROBE before", "[chat] PROBE after"
)

// A stopwatch makes each request between those two take as long as on the slow provider.
type stopwatch struct {
	mock, notes http.Handler
	file        string

	mu    sync.Mutex
	start time.Time
	calls int
}

func (s *stopwatch) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a part of one is refused further on
	r.Body = io.NopCloser(bytes.NewReader(body))
	has := func(text string) bool { return bytes.Contains(body, []byte(text)) }
	s.mu.Lock()
	start, calls := s.start, s.calls
	if !start.IsZero() && r.Method == http.MethodPost {
		s.calls++
	}
	s.mu.Unlock()
	switch {
	case start.IsZero() || r.Method != http.MethodPost:
	case has(promptAfter):
		_ = os.WriteFile(s.file, fmt.Appendf(nil, "%.2f s, calls: %d", time.Since(start).Seconds(), calls), 0o600) // or it is found missing
	case has("Use at most "):
		s.notes.ServeHTTP(w, r)
		return
	default: // the agent's own request for a summary, which only the rigs' mock can answer
		time.Sleep(callTime(len(body)/4, mostWritten))
	}
	s.mock.ServeHTTP(w, r)
	if start.IsZero() && has(promptBefore) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.start = time.Now()
	}
}

// runStopwatch serves while a command runs, or until it is killed if there is none.
func runStopwatch(ctx context.Context, file string, command []string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", stopwatchAddress)
	if err != nil {
		return err
	}
	server := http.Server{ReadHeaderTimeout: time.Minute, Handler: &stopwatch{
		mock: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: mockAddress}), notes: newSlowProvider(200_000, nil, 1), file: file,
	}}
	if len(command) == 0 {
		return server.Serve(listener)
	}
	go func() { _ = server.Serve(listener) }()
	return exec.CommandContext(ctx, command[0], command[1:]...).Run()
}

// An agent is a real one, with the turns that take it to about 150,000 tokens.
type agent struct {
	name, title, model string
	turns              int
}

func timeAgents(ctx context.Context, dir, rigs string) error {
	b, _, err := newWorkbench(ctx, dir)
	if err != nil {
		return err
	}
	heading("/compact on 150k tokens", "Agent", "Its own", "compactx", "compactx with `--model`")
	for _, a := range []agent{{"claude", "Claude Code", "haiku", 14}, {"pi", "pi 1.11", "mock-1", 15}, {"dsh", "DSH", "deepseek-v4-flash", 31}} {
		row(a.title, b.timeAgent(rigs, a), b.timeAgent(rigs, a, "install", a.name), b.timeAgent(rigs, a, "install", a.name, "--model", a.model))
	}
	return b.err
}

// timeAgent runs compactx with the given arguments, if any, and then the agent in a new box.
func (b *workbench) timeAgent(rigs string, a agent, install ...string) string {
	dir, err := os.MkdirTemp(b.home, a.name)
	self, selfErr := os.Executable()
	b.check(errors.Join(err, selfErr))
	box := func(args ...string) {
		b.rig(rigs, "agents/box.sh", slices.Concat([]string{dir}, args)...)
	}
	box("sed", "-i", "s/"+mockAddress+"/"+stopwatchAddress+"/", "../home/.pi/agent/models.json")
	if len(install) > 0 {
		box(append([]string{b.binary}, install...)...)
	}
	took := filepath.Join(dir, "took")
	settings := []string{"LIMIT=300", stopwatchVariable + "=" + took}
	if a.name == "dsh" {
		steps := `STEPS=[` + strings.Repeat(`"[big] Read it.",`, a.turns) + fmt.Sprintf(`%q,"/compact",%q]`, promptBefore, promptAfter)
		b.rig(rigs, "dsh/run.sh", slices.Concat([]string{dir}, settings, []string{"SID=s1", steps, "SIDECAR=" + self,
			"DEEPSEEK_BASE_URL=http://" + stopwatchAddress + "/v1", "--", "--profile", "headless", "--patch", "../driver.yml", "x"})...)
	} else {
		box(append(settings, "ANTHROPIC_BASE_URL=http://"+stopwatchAddress, "NOBODY=1", self, "node", filepath.Join(rigs, "agents", "drive.mjs"),
			a.name, "-", fmt.Sprint("grow:", a.turns), promptBefore, "/compact", promptAfter)...)
	}
	if len(install) > 0 && !bytes.Contains(b.rig(rigs, "agents/box.sh", dir, b.binary, "audit"), []byte("applied by "+a.name)) {
		b.check(errors.Newf("%s did not apply a checkpoint", a.name))
	}
	result, err := os.ReadFile(took)
	b.check(err)
	return string(result)
}
