package proxy

import (
	"context"
	"maps"
	"net/http"
	"sync"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

const (
	// maxShrink is how many times smaller calls get before an unknown model is believed.
	maxShrink = 32
	// smallOutput is all that older models can write in one reply.
	smallOutput = 4096
)

// A summarizer makes the calls of one takeover: segments and merges as any
// compaction does, and the final call in the agent's own form.
type summarizer struct {
	*takeover
	route txn.Route

	mu       sync.Mutex
	accepted int         // the largest body that upstream has taken
	refused  bool        // it has refused one as too large
	doubted  error       // its word that the model is unknown, taken to be about size
	header   http.Header // of the response to the final call
}

func newSummarizer(t *takeover) *summarizer {
	s := &summarizer{takeover: t, route: t.model.Route(), refused: t.reason == overflowed}
	if t.limit > 0 {
		s.route.Limits.Window = min(s.route.Limits.Window, t.limit)
	}
	if s.route.Limits.MaxOutputTokens == 0 && t.outputCap() <= smallOutput {
		s.route.Limits.MaxOutputTokens = smallOutput // nothing shows that the model allows more
	}
	return s
}

func (s *summarizer) Route() txn.Route { return s.route }

func (s *summarizer) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	call, err := s.call(req)
	if err != nil {
		return txn.Reply{}, err
	}
	reply, err := s.model.Send(ctx, call)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		err = s.doubt(err, len(call.Body))
		s.refused = s.refused || diag.CodeOf(err) == diag.BodyTooLarge
		return reply, err
	}
	s.accepted = max(s.accepted, len(call.Body))
	if req.Purpose == marker.PurposeFinal {
		s.header = call.Recording.Header
		if sealed := sealedSummaryIn(call.Recording.Body.Bytes()); s.trigger != nil && sealed != nil {
			reply.Text, reply.Sealed = string(sealed), true
		}
	}
	return reply, nil
}

// call returns what to send for a request. The final call is the agent's own
// request, announced as the agent announced it.
func (s *summarizer) call(req txn.Request) (call wire.Call, err error) {
	call.Header = http.Header{Header: {string(req.Purpose)}}
	if req.Purpose != marker.PurposeFinal {
		call.Body, err = s.model.Encode(req)
		return call, err
	}
	maps.Copy(call.Header, agentHeaders(s.in.Header.Clone()))
	call.Header["Accept"] = s.in.Header["Accept"]
	call.Body, call.Recording = s.finalBody(req, s.maxBytes()), new(wire.Recording)
	return call, nil
}

// maxBytes returns the size within which a final request may carry what it need not.
func (s *summarizer) maxBytes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refused {
		return s.accepted
	}
	return s.route.Limits.MaxBodyBytes
}

// doubt takes upstream's word that the model is unknown for a limit on bodies,
// as some relays mean it, while a smaller body could yet show which it is.
func (s *summarizer) doubt(err error, size int) error {
	floor := max(s.accepted, smallBytes, min(s.size(), s.route.Limits.MaxBodyBytes)/maxShrink)
	if diag.CodeOf(err) != diag.ModelNotFound || size <= floor {
		return err
	}
	s.doubted = err
	return &txn.CallError{Err: diag.Wrap(err, diag.BodyTooLarge, "%d bytes, answered as an unknown model", size)}
}

// blame returns upstream's own word for a failure, if doubting it led nowhere.
func (s *summarizer) blame(err error) error {
	code := diag.CodeOf(err)
	if s.doubted != nil && s.accepted == 0 && (code == diag.CallLimit || code == diag.BodyTooLarge || code == diag.InputTooLarge) {
		return s.doubted
	}
	return err
}
