package proxy

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/provider"
)

// agentPrefixes start the headers that say which agent a request is from, or what
// form it has. They are true only of the final call, which is the agent's own request.
// On any other they would pass us off as the agent, and upstream would hold us to its rules.
var agentPrefixes = []string{
	"User-Agent", "Originator", "X-App", "X-Stainless-", "X-Claude-Code-", "X-Codex-", "X-Openai-Internal-", dshHeader,
}

// agentHeaders takes those out of header, and returns them.
func agentHeaders(header http.Header) http.Header {
	taken := http.Header{}
	for name, values := range header {
		if slices.ContainsFunc(agentPrefixes, func(prefix string) bool {
			return name == prefix || strings.HasSuffix(prefix, "-") && strings.HasPrefix(name, prefix)
		}) {
			taken[name] = values
			delete(header, name)
		}
	}
	return taken
}

// connect returns a summariser for a model at upstream, with the caller's own
// credentials. A window that nobody knows is unlimited, until a refusal tells.
func (p *Proxy) connect(ctx context.Context, x *exchange, model string) (wire.Client, error) {
	if wire.OnSubscription(x.in.Header) {
		return nil, diag.New(diag.SubscriptionToken, "")
	}
	base := *x.target
	base.Path, base.RawPath = strings.TrimSuffix(base.Path, x.protocol.Path), strings.TrimSuffix(base.RawPath, x.protocol.Path)
	header := endToEnd(x.in.Header)
	agentHeaders(header)
	for _, name := range []string{Header, "Expect", "Content-Digest", "Content-Md5"} {
		header.Del(name)
	}
	header.Add("Via", p.via)
	config := provider.Config{
		Protocol: provider.Protocol(x.protocol.Format.Name()), BaseURL: base.String(), Model: model, Header: header,
		Effort: p.config.Effort, Limits: p.config.Limits, LearnWindow: true, IdleTimeout: p.config.IdleTimeout, Client: &http.Client{Transport: p.reverse.Transport},
	}
	s, err := provider.New(ctx, config)
	if err != nil {
		return nil, err
	}
	return s.(wire.Client), nil
}

// endToEnd returns a copy of the headers that are not about one connection.
func endToEnd(header http.Header) http.Header {
	header = header.Clone()
	named := strings.Join(header["Connection"], ",")
	for name := range strings.SplitSeq(named+",Connection,Keep-Alive,Proxy-Authorization,Proxy-Connection,Te,Trailer,Upgrade,Content-Length", ",") {
		header.Del(strings.TrimSpace(name))
	}
	return header
}
