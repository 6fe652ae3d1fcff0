package adapter

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/txn"
)

const (
	// usualWindow is for a model that only its agent knows, such as by an alias.
	usualWindow = 200_000
	// maxPromptBytes is under the 3.5 MiB that Claude Code lets a mod send.
	maxPromptBytes = 3 << 20
	// callTimeout is when providers end a request that is not streamed.
	callTimeout = 10 * time.Minute
)

// An agentModel is a summariser whose calls the agent makes, on its own login.
type agentModel struct {
	route   txn.Route
	out     *Output
	answers string // a folder that only this user can read
	calls   atomic.Int64
}

func newAgentModel(req Request, out *Output) (*agentModel, error) {
	answers, err := os.MkdirTemp("", "compactx-answers")
	if err != nil {
		return nil, diag.Wrap(err, diag.WriteFailed, "no temporary folder could be made")
	}
	m := req.Model
	listed, _ := provider.Lookup(m.Name)
	limits := guard.Limits{
		Window:          cmp.Or(m.Window, min(cmp.Or(listed.Window, usualWindow), cmp.Or(req.Window, usualWindow))),
		MaxOutputTokens: cmp.Or(m.MaxOutput, listed.MaxOutputTokens), MaxBodyBytes: maxPromptBytes,
	}
	return &agentModel{route: txn.Route{Provider: req.Agent, Account: req.Agent, Model: m.Name, Reasons: m.Reasons, Limits: limits}, out: out, answers: answers}, nil
}

func (m *agentModel) close() { _ = os.RemoveAll(m.answers) }

func (m *agentModel) Route() txn.Route { return m.route }

func (m *agentModel) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	if ctx.Err() != nil {
		return txn.Reply{}, diag.Stopped(ctx)
	}
	path := filepath.Join(m.answers, strconv.FormatInt(m.calls.Add(1), 10))
	if err := m.out.send(event{Call: &call{req.System, req.Prompt, req.MaxOutputTokens, path}}); err != nil {
		return txn.Reply{}, diag.Wrap(err, diag.Cancelled, "the agent has stopped listening")
	}
	var a answer
	arrived := pollFor(ctx, callTimeout, func() bool { // a file that is half written is not JSON
		data, err := os.ReadFile(path)
		return err == nil && decode(bytes.NewReader(data), &a) == nil
	})
	switch {
	case ctx.Err() != nil:
		return txn.Reply{}, diag.Stopped(ctx)
	case !arrived:
		return txn.Reply{}, &txn.CallError{Err: diag.New(diag.ProviderTimeout, "the agent did not answer"), Permanent: true}
	case a.Error != "":
		return txn.Reply{}, a.refusal(len(req.Prompt) > m.route.Limits.Window)
	}
	return a.reply(req.MaxOutputTokens), nil
}

// refusal names a failed call. Claude Code withholds a refusal's words, so one of a
// large request is taken for an overflow: smaller ones are worth a try.
func (a answer) refusal(large bool) *txn.CallError {
	status := a.Status
	if status == 0 {
		_, _ = fmt.Sscanf(a.Error, "%3d ", &status) // as pi words it
	}
	if status == http.StatusBadRequest && a.Error == "invalid_request" && large {
		return &txn.CallError{Err: diag.New(diag.ContextOverflow, "HTTP %d, for a reason that the agent does not give", status)}
	}
	if status < http.StatusBadRequest {
		status = http.StatusBadGateway
	}
	return wire.Classify(status, http.Header{}, []byte(a.Error))
}

// finishes has the agents' words for how a reply ended.
var finishes = map[string]marker.Finish{
	"stop": marker.FinishStop, "length": marker.FinishLength, "max-tokens": marker.FinishLength,
	"toolUse": marker.FinishToolCall, "tool-calls": marker.FinishToolCall,
}

func (a answer) reply(outputCap int) txn.Reply {
	reply := txn.Reply{Text: a.Text, Finish: cmp.Or(finishes[a.Stop], marker.FinishUnknown)}
	u := a.Usage
	if u == nil || u.Output == 0 { // which is how agents report that they were told nothing
		return reply
	}
	reply.Usage = &marker.Usage{Input: u.Input + u.CacheRead + u.CacheWrite, Output: u.Output, Cached: &u.CacheRead}
	if a.Stop == "" { // only its count can show that a reply ended by itself
		reply.Finish = marker.FinishLength
		if u.Output < outputCap {
			reply.Finish = marker.FinishStop
		}
	}
	return reply
}
