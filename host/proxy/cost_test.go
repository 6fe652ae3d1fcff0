package proxy_test

import (
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/internal/tokens"
)

// A way is a base URL by which to reach an upstream.
type way struct{ name, url string }

// ways returns a direct connection, a bare reverse proxy and ours.
func ways(tb testing.TB, upstream http.HandlerFunc) []way {
	config := forced(200_000)
	config.Upstream = serve(tb, upstream)
	target, err := url.Parse(config.Upstream)
	must(tb, err)
	reverse := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}
	bare := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // or some streams break off
		reverse.ServeHTTP(w, r)
	})
	return []way{{"direct", config.Upstream}, {"bare", serve(tb, bare)}, {"compactx", serve(tb, newProxy(tb, config))}}
}

// The ways take turns, so that a busy machine slows them alike.
func BenchmarkPassThrough(b *testing.B) {
	for name, turns := range map[string]int{"4KB": 1, "1MB": 1_050_000 / turnBytes} {
		b.Run(name, func(b *testing.B) {
			q := chat(mockprovider.OpenAI, turns)
			body, all := q.json(), ways(b, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = io.WriteString(w, "data: [DONE]\n\n")
			})
			took := map[string][]time.Duration{}
			for b.Loop() {
				for _, way := range all {
					start := time.Now()
					resp, err := q.open(b.Context(), way.url, body)
					must(b, err)
					_, _ = io.Copy(io.Discard, resp.Body)
					resp.Body.Close()
					took[way.name] = append(took[way.name], time.Since(start))
				}
			}
			for name, times := range took {
				slices.Sort(times)
				b.ReportMetric(float64(times[len(times)/2].Microseconds()), name+"-median-µs")
			}
		})
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools take two
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// An open stream holds neither its request nor what it has relayed. The heap is
// that of client, proxy and upstream together.
func TestMemoryStaysFlatOverManyStreams(t *testing.T) {
	const streams, rounds = 200, 4
	q, event := chat(mockprovider.OpenAI, 64), []byte("data: "+strings.Repeat("x", 64<<10)+"\n\n")
	body, next := q.json(), make(chan chan struct{}, streams)
	all := ways(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		more := make(chan struct{})
		next <- more
		for open := true; open; _, open = <-more {
			_, _ = w.Write(event)
			w.(http.Flusher).Flush()
		}
	})
	tokens.Load()
	for _, way := range all {
		t.Run(way.name, func(t *testing.T) {
			before, replies := liveHeap(), map[chan struct{}]io.Reader{}
			for range streams {
				resp, err := q.open(t.Context(), way.url, body)
				must(t, err)
				defer resp.Body.Close()
				more := <-next
				defer close(more)
				replies[more] = resp.Body
			}
			var each []int
			for range rounds {
				for more, reply := range replies {
					_, err := io.CopyN(io.Discard, reply, int64(len(event)))
					must(t, err)
					more <- struct{}{}
				}
				each = append(each, (liveHeap()-before)/streams>>10)
			}
			t.Logf("KiB for each stream, round by round: %v", each)
			if last := each[rounds-1]; last<<10 > len(body)/2 || last > each[0]+8 {
				t.Errorf("requests are %d KiB, and each round relays %d", len(body)>>10, len(event)>>10)
			}
		})
	}
}
