package provider_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/txn"
)

const (
	llamaWindow   = 8192
	llamaSentence = "Summary: the history was read and condensed here."
)

// startLlama runs a real llama-server on a model that says one sentence, and
// that spends a token on each byte of its input.
func startLlama(t *testing.T) string {
	binary, rigs := os.Getenv("COMPACTX_TEST_LLAMA"), os.Getenv("COMPACTX_TEST_RIGS")
	if binary == "" || rigs == "" {
		t.Skip("COMPACTX_TEST_LLAMA or COMPACTX_TEST_RIGS is not set")
	}
	model := filepath.Join(t.TempDir(), "tiny.gguf")
	if out, err := exec.Command("go", "run", filepath.Join(rigs, "llama", "tiny-gguf.go"), model).CombinedOutput(); err != nil {
		t.Fatalf("making the model: %v\n%s", err, out)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().(*net.TCPAddr)
	listener.Close()

	server := exec.CommandContext(t.Context(), binary, "-m", model, "--host", "127.0.0.1", "--port", fmt.Sprint(address.Port),
		"--offline", "--no-ui", "-c", fmt.Sprint(llamaWindow), "-np", "1", "-t", "1", "--cache-ram", "0", "--chat-template", "chatml")
	server.Env = []string{"HOME=" + t.TempDir()}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // the test's context has killed it

	url := "http://" + address.String()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if resp, err := http.Get(url + "/health"); err == nil {
			resp.Body.Close()
			if resp.StatusCode == http.StatusOK {
				return url
			}
		}
	}
	t.Fatal("llama-server did not start")
	return ""
}

func TestLlamaServer(t *testing.T) {
	url := startLlama(t)
	config := func(protocol string) provider.Config {
		return provider.Config{Protocol: provider.Protocol(protocol), BaseURL: mockprovider.BaseURL(url, protocol), Model: "tiny"}
	}
	for _, protocol := range mockprovider.Protocols {
		t.Run(protocol+" is found by its URL, and its one sentence is no summary", func(t *testing.T) {
			c := config(protocol)
			c.Model, c.Conversation.Model = "", "claude-opus-5"
			if route := connect(t, c).Route(); route.Limits.Window != llamaWindow || !strings.HasSuffix(route.Model, "tiny.gguf") || route.Price != nil {
				t.Fatalf("discovered %+v", route)
			}
			before := newChat(protocol).work(25).body()
			if after, _, err := compact(t, c, before, txn.Options{Concurrency: 1}); diag.CodeOf(err) != diag.NotASummary || !bytes.Equal(before, after) {
				t.Errorf("got %v, want not-a-summary and no change", err)
			}
		})
		t.Run(protocol+" commits an oversized history that the sentence does sum up", func(t *testing.T) {
			c := newChat(protocol)
			for range 25 {
				c.say("user", "Go on.").say("assistant", strings.Repeat(llamaSentence+"\n", 30))
			}
			_, result := commit(t, config(protocol), c.body(), txn.Options{})
			if !strings.Contains(result.Summary, llamaSentence) {
				t.Errorf("the summary is %q", result.Summary)
			}
			t.Logf("%d calls", result.Calls)
		})
	}

	t.Run("a cut reply that says completed is refused", func(t *testing.T) {
		c := config("responses")
		c.Limits.MaxOutputTokens = 3
		reply, err := connect(t, c).Summarize(t.Context(), txn.Request{Prompt: "Summarise.", MaxOutputTokens: 3})
		if err != nil || reply.Finish != marker.FinishStop || reply.Text == llamaSentence {
			t.Fatalf("the server no longer hides a cut: %+v, %v", reply, err)
		}
		before := newChat("responses").work(3).body()
		after, _, err := compact(t, c, before, txn.Options{KeepTokens: txn.KeepNothing})
		if diag.CodeOf(err) != diag.SummaryTruncated || !bytes.Equal(before, after) {
			t.Errorf("got %v, want summary-truncated and no change", err)
		}
	})
}
