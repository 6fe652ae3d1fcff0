package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/store/sqlstore"
)

// A client is the official SDK's, with the built binary as its server. Anything
// but the protocol on standard output would end its session.
type client struct {
	*shell
	session *mcp.ClientSession
	server  *exec.Cmd
	hangUp  func() error // closes the server's standard input
}

func (s *shell) serve(binary string, args ...string) *client {
	c := &client{shell: s, server: exec.CommandContext(s.Context(), binary, append([]string{"mcp", "--verbose", "--json"}, args...)...)}
	c.server.Env = []string{"SYSTEMROOT=" + os.Getenv("SYSTEMROOT")}
	for name, value := range s.env {
		c.server.Env = append(c.server.Env, name+"="+value)
	}
	c.server.Stderr = new(bytes.Buffer)
	transport := &mcp.IOTransport{Reader: testdb.Must(c.server.StdoutPipe()), Writer: testdb.Must(c.server.StdinPipe())}
	testdb.Check(c.server.Start())
	c.hangUp = transport.Writer.Close
	c.session = testdb.Must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(s.ctx, transport, nil))
	if told := c.session.InitializeResult().Instructions; !strings.Contains(told, "recall") {
		s.Errorf("the instructions are %q", told)
	}
	return c
}

// end stops the server in the given way, which must not count as a failure.
func (c *client) end(stop func() error) {
	c.Helper()
	testdb.Check(stop())
	if err := c.server.Wait(); err != nil {
		c.Errorf("%v: %s", err, c.server.Stderr)
	}
	_ = c.session.Close()
}

func (c *client) tools() (names []string) {
	for _, tool := range testdb.Must(c.session.ListTools(c.ctx, nil)).Tools {
		names = append(names, tool.Name)
	}
	return names
}

// call calls a tool with names and values, and returns its text and then its data.
func (c *client) call(tool string, pairs ...string) (answer string, failed bool) {
	arguments := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		arguments[pair[0]] = pair[1]
	}
	result, err := c.session.CallTool(c.ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return err.Error(), true
	}
	return fmt.Sprintln(result.Content[0].(*mcp.TextContent).Text, result.StructuredContent), result.IsError
}

func (c *client) answers(fails bool, want, tool string, pairs ...string) {
	c.Helper()
	if answer, failed := c.call(tool, pairs...); failed != fails || !strings.Contains(answer, want) {
		c.Errorf("%s %q: want %q, got %s", tool, pairs, want, answer)
	}
}

// finishes waits for a session's job to end.
func (c *client) finishes(id, status string) {
	c.Helper()
	for answer := "running"; strings.Contains(answer, "running"); time.Sleep(5 * time.Millisecond) {
		answer, _ = c.call("compaction_status", "session_id", id)
	}
	c.answers(false, "status:"+status, "compaction_status", "session_id", id)
}

// stalling returns the flags of a provider that never finishes, and a channel that its first call closes.
func stalling(t *testing.T) ([]string, <-chan struct{}) {
	called := make(chan struct{})
	signal := sync.OnceFunc(func() { close(called) })
	return mockFlags(t, &mockprovider.Provider{Count: mockprovider.PerBytes(4), Script: func(_ mockprovider.Request, reply *mockprovider.Reply) {
		signal()
		reply.Finish = mockprovider.Stall
	}}), called
}

func TestMCP(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "compactx.exe")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for name, test := range map[string]func(*testing.T, string){
		"each tool": testEachTool, "own history": testOwnHistory, "own window": testOwnWindow, "any file": testAnyFile, "drain": testDrain,
	} {
		t.Run(name, func(t *testing.T) { test(t, binary) })
	}
}

func testEachTool(t *testing.T, binary string) {
	eachFamily(t, func(s *shell, prefix string) {
		flags, called := stalling(s.T)
		c := s.serve(binary, append(flags, prefix+"p")...)
		want := []string{"cancel_compaction", "compact_subagent", "compaction_status", "list_subagents", "recall", "start_compaction"}
		if got := c.tools(); !slices.Equal(got, want) {
			s.Errorf("tools: %v", got)
		}
		c.answers(false, "session_id:waiting", "list_subagents")
		c.answers(false, "status:running", "start_compaction", "session_id", "c")
		<-called
		s.expect(4, []string{"subagents", prefix + "p", "c", "--closed"}, "busy-target")
		c.answers(false, "job_id", "cancel_compaction", "session_id", "c")
		c.finishes("c", "cancelled")
		c.end(c.hangUp)

		c = s.serve(binary, prefix+"p")
		c.answers(false, "outcome:compacted", "compact_subagent", "session_id", "c")
		c.answers(false, "secret-of-c", "recall", "session_id", "c", "query", "secret")
		c.answers(true, "outcome:pending-input", "compact_subagent", "session_id", "waiting")
		c.answers(true, "invalid-option", "compact_subagent", "session_id", "grandchild", "caller", "c")
		for id, code := range map[string]string{
			"grandchild": "not-authorized", "abroad": "unknown-session", "../--other--/abroad": "unknown-session", s.sample: "unknown-session",
		} {
			c.answers(true, code, "compact_subagent", "session_id", id)
			c.answers(true, code, "recall", "session_id", id, "query", "secret")
		}
		c.end(c.hangUp)
	})
}

func testOwnHistory(t *testing.T, binary string) {
	eachFamily(t, func(s *shell, prefix string) {
		c := s.serve(binary, prefix+"p")
		defer c.end(c.hangUp)
		if prefix == "" {
			c.answers(true, "session-open", "start_compaction")
			return
		}
		c.answers(false, "job_id", "start_compaction")
		c.finishes("", "completed")
		c.answers(false, "secret-of-p", "recall", "query", "secret")
	})
}

// A session that names only its model is compacted for that model's window, as by compact.
func testOwnWindow(t *testing.T, binary string) {
	s := newShell(t)
	session := testdb.Must(testdb.Open(t, s.env["COMPACTX_STORE"]).Session(s.ctx, "s", sqlstore.SessionOptions{Route: sqlstore.Route{Model: "moonshot-v1-32k"}}))
	for range 10 {
		testdb.Check(session.Append(s.ctx, history.Say(history.User, "Go on."), history.Say(history.Assistant, strings.Repeat("The file has no fault.\n", 200))))
	}
	c := s.serve(binary, "session:s")
	defer c.end(c.hangUp)
	c.answers(false, "job_id", "start_compaction")
	c.finishes("", "completed")
	if status := testdb.Must(session.Status(s.ctx)); status.Messages >= 20 {
		t.Errorf("all %d tokens were kept, as if no window were known", status.Tokens)
	}
}

func testAnyFile(t *testing.T, binary string) {
	s := newShell(t)
	c := s.serve(binary, s.sample)
	defer c.end(c.hangUp)
	if got := c.tools(); !slices.Equal(got, []string{"compaction_status", "recall"}) {
		t.Errorf("tools: %v", got)
	}
	c.answers(false, "hits:[]", "recall", "query", "the")
	s.compact(0, s.sample, "--in-place", "--target-window", "32000")
	c.answers(false, "untrusted_text", "recall", "query", "the")
	c.answers(false, "tokens:", "compaction_status")
}

func testDrain(t *testing.T, binary string) {
	for _, tool := range []string{"compact_subagent", "start_compaction"} {
		for _, signalled := range []bool{false, runtime.GOOS != "windows"} {
			s := newShell(t)
			log := s.dshFamily()
			before := s.read(log)
			flags, called := stalling(t)
			c := s.serve(binary, append(flags, "p")...)
			go c.call(tool, "session_id", "c")
			if <-called; signalled {
				c.end(func() error { return c.server.Process.Signal(syscall.SIGTERM) })
			} else {
				c.end(c.hangUp)
			}
			s.expect(0, []string{"audit"}, "cancelled")
			if s.read(log) != before {
				t.Errorf("%s: the child changed", tool)
			}
		}
	}
}
