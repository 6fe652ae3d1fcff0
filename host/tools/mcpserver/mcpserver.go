// Package mcpserver serves the tools of package tools over the Model Context
// Protocol. It is apart so that a host without MCP does not link the SDK.
package mcpserver

import (
	"context"
	"io"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/tools"
)

// instructions are what a client tells its model of the server, also when it leaves
// the tools themselves out of the prompt until they are searched for.
const instructions = "When this conversation is compacted, its older messages are replaced by a summary, and none is deleted. " +
	"Call " + tools.Recall + " to get their exact words before you guess at a detail, redo work or ask the user again."

type threadKey struct{}

// Thread returns, within a tool's call, the ID of the conversation that made it, if
// the client says. Codex does, and its model cannot choose it.
func Thread(ctx context.Context) string {
	id, _ := ctx.Value(threadKey{}).(string)
	return id
}

// Serve answers one client, as on standard input and output, until in ends or
// ctx is done. It then cancels the calls in progress, and waits for them.
func Serve(ctx context.Context, version string, served []tools.Tool, in io.Reader, out io.Writer) error {
	server := mcp.NewServer(&mcp.Implementation{Name: "compactx", Version: version}, &mcp.ServerOptions{Instructions: instructions})
	for _, tool := range served {
		server.AddTool(&mcp.Tool{
			Name: tool.Name, Description: tool.Description, InputSchema: tool.InputSchema, OutputSchema: tool.OutputSchema,
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: tool.ReadOnly},
		}, handler(ctx, tool))
	}
	err := server.Run(ctx, &mcp.IOTransport{Reader: io.NopCloser(in), Writer: nopCloser{out}})
	if err == nil || ctx.Err() != nil {
		return nil //nolint:nilerr // it was asked to stop
	}
	return diag.Wrap(err, diag.InputMalformed, "the connection to the MCP client broke").
		WithHint("Have an MCP client start the server: it reads one JSON-RPC message from each line.")
}

// handler ends a call with serving, as the SDK would only wait for it.
func handler(serving context.Context, tool tools.Tool) mcp.ToolHandler {
	return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		ctx, cancel := context.WithCancel(context.WithValue(ctx, threadKey{}, req.Params.Meta["threadId"]))
		defer cancel()
		defer context.AfterFunc(serving, cancel)()
		result := tool.Call(ctx, req.Params.Arguments)
		answer := &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: result.Text}}, IsError: result.Err != nil}
		if result.Data != nil {
			answer.StructuredContent = result.Data
		}
		return answer, nil
	}
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }
