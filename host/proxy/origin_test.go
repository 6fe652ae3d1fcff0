package proxy_test

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

func TestAWebPageCannotUseALoopbackProxy(t *testing.T) {
	allowing := proxy.Config{AllowedHosts: []string{"box.example"}, AllowedOrigins: []string{"https://chat.example"}}
	for name, tc := range map[string]struct {
		config             proxy.Config
		host, origin, site string
		served             bool
	}{
		"an agent":                   {host: "127.0.0.1:8787", served: true},
		"by name":                    {host: "LOCALHOST:8787", served: true},
		"over IPv6":                  {host: "[::1]:8787", served: true},
		"a page on this machine":     {host: "localhost", origin: "http://127.0.0.1:3000", site: "cross-site", served: true},
		"a name that resolves to us": {host: "page.example:8787"},
		"a name that starts as ours": {host: "localhost.page.example"},
		"a page elsewhere":           {host: "localhost", origin: "https://page.example"},
		"a sandboxed page":           {host: "localhost", origin: "null"},
		"an image in a page":         {host: "localhost", site: "cross-site"},
		"an allowed name and page":   {config: allowing, host: "box.example:8787", origin: "https://chat.example", served: true},
		"another page":               {config: allowing, host: "box.example", origin: "http://chat.example"},
		"all allowed":                {config: proxy.Config{AllowedHosts: []string{"*"}, AllowedOrigins: []string{"*"}}, host: "a.example", origin: "null", served: true},
	} {
		t.Run(name, func(t *testing.T) {
			r, count := startCounting(t, tc.config)
			q := compaction(mockprovider.OpenAI, 1).with("Content-Type", "text/plain").with("Origin", tc.origin).with("Sec-Fetch-Site", tc.site)
			for _, path := range []string{paths[q.protocol], proxy.MetricsPath} {
				req, err := http.NewRequest(http.MethodPost, r.url+path, bytes.NewReader(q.json()))
				must(t, err)
				req.Host, req.Header = tc.host, q.header
				resp, err := http.DefaultClient.Do(req)
				must(t, err)
				a := readAnswer(q.protocol, resp, resp.Body)
				if resp.Body.Close(); !tc.served {
					a.failed(t, http.StatusForbidden, "foreign-caller")
				} else if a.status != http.StatusOK {
					t.Errorf("%s: %s", path, a.body)
				}
			}
			if reached := count.Load() > 0; reached != tc.served {
				t.Errorf("upstream got %d requests", count.Load())
			}
		})
	}
}

func TestAnyOtherAddressAnswersToAnyName(t *testing.T) {
	ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)})
	w := httptest.NewRecorder()
	if start(t, setup{}).proxy.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "http://box.example"+proxy.HealthPath, nil)); w.Code != http.StatusOK {
		t.Error(w.Body)
	}
}
