package proxy

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/term"
)

// checkCaller refuses what a web page could have sent to a loopback address.
//
// Only this machine reaches such an address, but a browser on it obeys any page. A page
// can post to us under its own Origin, or have its own name resolve to us and then read
// the answers too. A local upstream cannot tell, as we send it a Host of its own.
func (c Config) checkCaller(r *http.Request) error {
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); !ok || !local.IP.IsLoopback() {
		return nil
	}
	if host := (&url.URL{Host: r.Host}).Hostname(); host != "" && !isThisMachine(host) && !listed(c.AllowedHosts, host) {
		return diag.New(diag.ForeignCaller, "its Host is not this machine").WithHint("If the name is yours, add it to " + term.AllowedHosts + ".")
	}
	origin := r.Header.Get("Origin")
	if origin == "" && r.Header.Get("Sec-Fetch-Site") != "cross-site" { // a page's links and images have only the latter
		return nil
	}
	if u, err := url.Parse(origin); err == nil && isThisMachine(u.Hostname()) || listed(c.AllowedOrigins, origin) {
		return nil
	}
	return diag.New(diag.ForeignCaller, "it comes from a web page").WithHint("If the page is yours, add its origin to " + term.AllowedOrigins + ".")
}

func isThisMachine(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || ip.IsUnspecified()
	}
	return strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(host), "."), ".localhost")
}

func listed(allowed []string, name string) bool {
	return slices.ContainsFunc(allowed, func(entry string) bool { return entry == "*" || strings.EqualFold(entry, name) })
}

// checkAllowed finds entries that no request could match.
func (c Config) checkAllowed() error {
	for _, host := range c.AllowedHosts {
		if host == "" || strings.ContainsAny(host, "/ ") || (&url.URL{Host: host}).Hostname() != host && net.ParseIP(host) == nil {
			return diag.New(diag.InvalidOption, "the allowed host %q is not a name alone, with no scheme or port", host)
		}
	}
	for _, origin := range c.AllowedOrigins {
		if u, err := url.Parse(origin); origin != "*" && origin != "null" && (err != nil || !strings.EqualFold(origin, u.Scheme+"://"+u.Host)) {
			return diag.New(diag.InvalidOption, "the allowed origin %q is not SCHEME://HOST[:PORT]", origin)
		}
	}
	return nil
}
