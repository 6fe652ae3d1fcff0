package proxy_test

import (
	"context"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/goleak"

	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
)

// modelLogVariable makes the test binary the model in a real agent's box, and names its log.
const modelLogVariable = "COMPACTX_TEST_MODEL_LOG"

func TestMain(m *testing.M) {
	if path := os.Getenv(modelLogVariable); path != "" {
		if err := serveModel(path, os.Args[1:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

// serveModel stands between the proxy, which it runs, and the agents' mock. That mock
// can hold a conversation with an agent, but it enforces no rule and its summaries are
// canned. So the proxy's own calls go to a strict provider, and are logged as the mock would.
func serveModel(logPath string, proxyCommand []string) error {
	listener, err := net.Listen("tcp", boxedModel)
	if err != nil {
		return err
	}
	logFile, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer logFile.Close()
	var mu sync.Mutex
	relay := os.Getenv("OVERFLOW") == "relay" || os.Getenv("MODE") == "404"
	strict := &mockprovider.Provider{Window: boxedWindow, Count: mockprovider.PerBytes(4), Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
		// The sessions are so repetitive that only their facts tell one part from another.
		reply.Text = strings.Replace(reply.Text, "\n", "\n- "+strings.Join(plantedFact.FindAllString(mockprovider.Record(req.Text), 20), ", ")+"\n", 1)
		if purpose(req) == marker.PurposeFinal {
			reply.Text = "<summary>" + modelSummary + " " + gistOfNotes(req) + "</summary>"
		}
		if relay && req.Refusal != nil && req.Tokens > boxedWindow {
			reply.Refusal = &mockprovider.Refusal{Status: http.StatusNotFound, Code: "model_not_found", Message: "no route"}
		}
		mu.Lock()
		defer mu.Unlock()
		_ = json.MarshalEncode(jsontext.NewEncoder(logFile), object{
			"headers": object{"x-compactx": purpose(req)}, "over": req.Refusal != nil, "body": jsontext.Value(req.Body),
		})
	}}
	conversing := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: boxedMock})
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body := string(peekBody(r))
			if r.Header.Get(proxy.Header) == "" {
				conversing.ServeHTTP(w, r)
				return
			}
			verdict := httptest.NewRecorder()
			strict.ServeHTTP(verdict, withBody(r, body))
			if verdict.Code == http.StatusOK && strings.Contains(body, `"compaction_trigger"`) { // only the mock can seal a summary
				r.Header.Del(proxy.Header)
				conversing.ServeHTTP(w, r)
				return
			}
			maps.Copy(w.Header(), verdict.Header())
			w.WriteHeader(verdict.Code)
			_, _ = verdict.Body.WriteTo(w)
		}))
	}()

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	cmd := exec.CommandContext(ctx, proxyCommand[0], proxyCommand[1:]...)
	cmd.Stderr, cmd.Cancel = os.Stderr, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Success() {
		return err
	}
	return nil
}

// withBody returns a copy of r, under the /v1 that DSH leaves out.
func withBody(r *http.Request, body string) *http.Request {
	again := httptest.NewRequest(r.Method, "/v1"+strings.TrimPrefix(r.URL.Path, "/v1"), strings.NewReader(body))
	again.Header = r.Header
	return again
}

// gistOfNotes stands in for a model that answers a final call from the notes in it, and from nothing else.
func gistOfNotes(req mockprovider.Request) string {
	var quotations []string
	_, notes, _ := strings.Cut(req.Text, "Notes on part 1 of")
	for part := range strings.SplitSeq(notes, "Notes on the work:") {
		lines := strings.SplitN(part, "\n", 6)
		quotations = append(quotations, lines[:len(lines)-1]...)
	}
	return strings.Join(quotations, "\n")
}
