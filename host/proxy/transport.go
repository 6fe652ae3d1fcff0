package proxy

import (
	"context"
	"net"
	"net/http"
	"time"
)

const (
	// idleConnections lets many agents' streams reuse theirs. The default is 2.
	idleConnections = 256
	// lastWords is the time that a server which broke an upload off has to be heard.
	lastWords = 250 * time.Millisecond
)

func newTransport() *http.Transport {
	dialer := net.Dialer{Timeout: headerTimeout}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true,
		TLSHandshakeTimeout: headerTimeout, MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: time.Minute,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return patientConn{conn}, nil
		},
	}
}

// A patientConn is slow to tell of a failure to write. A server may answer 413
// and hang up, and net/http reports whichever of the two it learns of first.
type patientConn struct{ net.Conn }

func (c patientConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	if err != nil {
		time.Sleep(lastWords)
	}
	return n, err
}
