package wire

import (
	"bytes"
	"context"
	"net/http"

	"github.com/compactx/compactx/txn"
)

// A Client is a summariser whose two halves can be used apart, by a caller that
// writes some bodies itself. Package provider returns one.
type Client interface {
	txn.Summarizer
	// Encode returns the body that Summarize would send.
	Encode(req txn.Request) ([]byte, error)
	// Send makes one request, as Summarize does.
	Send(ctx context.Context, call Call) (txn.Reply, error)
}

// A Call is one request to a model's endpoint.
type Call struct {
	Body   []byte
	Header http.Header // replaces the client's own headers of the same names
	// Recording, unless it is nil, is given the response.
	Recording *Recording
}

// A Recording is a response, byte for byte.
type Recording struct {
	Header http.Header
	Body   bytes.Buffer
}
