package proxy

import (
	"context"
	"net/http"
	"strings"

	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/provider"
)

// announcements mark a request as the agent's compaction, which only the final call is.
var announcements = []string{dshHeader, claudeHeader, codexHeader}

// connect returns a summariser for a model at upstream, with the caller's own
// credentials. A window that nobody knows is unlimited, until a refusal tells.
func (p *Proxy) connect(ctx context.Context, x *exchange, model string) (wire.Client, error) {
	base := *x.target
	base.Path, base.RawPath = strings.TrimSuffix(base.Path, x.protocol.Path), strings.TrimSuffix(base.RawPath, x.protocol.Path)
	header := endToEnd(x.in.Header)
	for _, name := range append(announcements, Header, "Expect", "Content-Digest", "Content-Md5") {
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
