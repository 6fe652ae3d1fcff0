package interop

import (
	"bytes"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

// Inside its box, an agent talks to the front, which is this test's own binary. The
// front plays the parts that the rigs' mock cannot: a model that writes notes, and
// one that calls a tool.
const (
	frontAddress, mockAddress = "127.0.0.1:8098", "127.0.0.1:8099"

	notesVariable = "FRONT_NOTES" // the file that gets what the writer of notes has read
	toolVariable  = "FRONT_TOOL"  // the tool to call, after "NAMESPACE " if it has one
	argsVariable  = "FRONT_ARGUMENTS"
	cutVariable   = "FRONT_CUT" // if set, every note runs into its cap

	callPrompt  = "Call the tool now."
	notesWindow = 200_000
)

func init() {
	if os.Getenv(notesVariable) != "" {
		serveFront(os.Args[1:])
		os.Exit(0)
	}
}

// serveFront serves while the command runs, or until it is killed if there is none.
func serveFront(command []string) {
	var writing sync.Mutex
	notes, err := os.OpenFile(os.Getenv(notesVariable), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	writer := &mockprovider.Provider{Window: notesWindow, Count: mockprovider.PerBytes(4), Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
		writing.Lock()
		defer writing.Unlock()
		if req.Refusal == nil {
			_, _ = notes.WriteString(req.Text) // or the test finds it missing
		}
		if os.Getenv(cutVariable) != "" {
			reply.OutputTokens, reply.Finish = req.Cap, mockprovider.Length
		}
	}}
	caller := &mockprovider.Provider{Count: mockprovider.PerBytes(4), Script: func(_ mockprovider.Request, reply *mockprovider.Reply) {
		call := mockprovider.Call{Name: os.Getenv(toolVariable), Arguments: os.Getenv(argsVariable)}
		if namespace, name, found := strings.Cut(call.Name, " "); found {
			call.Namespace, call.Name = namespace, name
		}
		reply.Text, reply.Finish, reply.Call = "Calling it.", mockprovider.ToolCall, call
	}}
	rest := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: mockAddress})

	listener, err := net.Listen("tcp", frontAddress)
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		log.Fatal(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // a part of one is refused further on
			r.Body = io.NopCloser(bytes.NewReader(body))
			has := func(text string) bool { return bytes.Contains(body, []byte(text)) }
			switch {
			case has("Use at most ") && !has(`"tools"`):
				writer.ServeHTTP(w, r)
			case has(callPrompt) && has(`"tools"`) && !has(`_mock"`):
				caller.ServeHTTP(w, r)
			default:
				rest.ServeHTTP(w, r)
			}
		})))
	}()
	if len(command) == 0 {
		select {}
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
}
