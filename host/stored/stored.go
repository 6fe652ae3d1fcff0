// Package stored makes agents of the sessions in the bundled log, under their
// visible-history policy. It is apart from package host so that a host with
// its own storage links none of ours.
package stored

import (
	"context"

	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/store/sqlstore"
)

var _ interface {
	host.Idler
	host.Pruner
} = (*sqlstore.Session)(nil)

// Agent returns the agent of a session. Each of its compactions reads the
// session's policy as it is then.
func Agent(h *host.Host, session *sqlstore.Session) host.Agent {
	agent := h.Agent(session)
	agent.VisibleHistory = func(ctx context.Context) (bool, error) {
		status, err := session.Status(ctx)
		return status.VisibleHistory, err
	}
	return agent
}

// During returns the agent that is at work in a turn. It keeps the policy that
// the turn began with.
func During(h *host.Host, turn *sqlstore.Turn) host.Agent {
	agent := h.Agent(turn.Session())
	agent.VisibleHistory = func(context.Context) (bool, error) { return turn.VisibleHistory(), nil }
	return agent
}
