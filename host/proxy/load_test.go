package proxy_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

// buildBinary returns the path of a fresh compactx.
func buildBinary(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "compactx")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../../cmd/compactx").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}

// forgetfulUpstream keeps nothing of a request. It is slow to take a large chat, so that those pile up.
func forgetfulUpstream(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get(proxy.Header) == "" && r.ContentLength > 1_000_000 {
		time.Sleep(time.Second)
		_, _ = io.Copy(io.Discard, r.Body)
		return
	}
	(&mockprovider.Provider{Window: 200_000, Count: mockprovider.PerBytes(4), Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
		echoFacts(req, reply)
		reply.Text = reply.Text[:min(len(reply.Text), 1000)]
	}}).ServeHTTP(w, r)
}

// startCapped runs the binary as a proxy at its defaults, with 2 GiB of memory.
func startCapped(t *testing.T, binary, upstream string) (_ *rig, pid int) {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -d 2097152 && exec "$0" "$@"`, binary, "proxy", "--listen", "127.0.0.1:0", "--upstream", upstream)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	log, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it
	r := &rig{tb: t}
	for lines := bufio.NewScanner(log); r.url == "" && lines.Scan(); {
		r.url = regexp.MustCompile(`http://127\.0\.0\.1:\d+$`).FindString(lines.Text())
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	return r, cmd.Process.Pid
}

// Every request is answered or refused by name, and the proxy goes on serving. Beside each
// load, fifty clients announce 33 MB and send one byte. It needs Linux.
func TestLoad(t *testing.T) {
	logtest.Outside(t, "COMPACTX_TEST_LOAD")
	binary, upstream := buildBinary(t), serve(t, http.HandlerFunc(forgetfulUpstream))
	marked := compaction(mockprovider.OpenAI, 0)
	packed, small := marked.with("Content-Encoding", "gzip"), chat(mockprovider.OpenAI, 1)
	for _, tc := range []struct {
		name string
		request
		body     func() []byte
		clients  int
		answered int // at least
	}{
		{"4 million messages in gzip", packed, func() []byte { return gzipped(repeating("", tiny+",", 4_400_000, tiny)) }, 1, 0},
		{"20 of 1 million", packed, func() []byte { return gzipped(repeating("", tiny+",", 1_100_000, tiny)) }, 20, 0},
		{"20 of 100,000", packed, func() []byte { return gzipped(repeating("", tiny+",", 99_999, tiny)) }, 20, 1},
		{"200 takeovers of 1 MB", marked, compaction(mockprovider.OpenAI, 250).json, 200, 10},
		{"20 takeovers of 23 MB", marked, compaction(mockprovider.OpenAI, 23_000_000/turnBytes).json, 20, 1},
		{"1 takeover of 80 MB", marked, compaction(mockprovider.OpenAI, 80_000_000/turnBytes).json, 1, 1},
		{"300 chats of 4 MB", small, chat(mockprovider.OpenAI, 1000).json, 300, 50},
		{"only those that stall", small, small.json, 1, 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r, pid := startCapped(t, binary, upstream)
			for range 50 {
				r.stall(33_000_000, 1)
			}
			body, outcomes, began := tc.body(), map[string]int{}, time.Now()
			var mu sync.Mutex
			var clients sync.WaitGroup
			for i := range tc.clients {
				clients.Go(func() {
					a := r.sendBody(tc.with("X-Api-Key", fmt.Sprint(i)), body)
					outcome := regexp.MustCompile(`proxy-busy|input-oversize`).FindString(a.body)
					if outcome == "" && a.err == nil && a.broken == nil {
						outcome = "answered"
					} else if outcome == "" {
						t.Errorf("%v, %v: %.300s", a.err, a.broken, a.body)
					}
					mu.Lock()
					defer mu.Unlock()
					outcomes[outcome]++
				})
			}
			if clients.Wait(); outcomes["answered"] < tc.answered {
				t.Errorf("too few were answered")
			}
			r.send(small).summarised(t, small)
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			must(t, err)
			t.Logf("%v in %.1f s, with a peak of %s resident", outcomes, time.Since(began).Seconds(), regexp.MustCompile(`VmHWM:\s*(.*)`).FindSubmatch(status)[1])
		})
	}
}
