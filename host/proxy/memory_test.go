package proxy_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/internal/tokens"
)

var claimedMetric = regexp.MustCompile(`\ncompactx_proxy_memory_claimed_bytes (\S+)`)

func (r *rig) claimed() int {
	bytes, err := strconv.ParseFloat(claimedMetric.FindStringSubmatch(r.get(proxy.MetricsPath))[1], 64)
	must(r.tb, err)
	return int(bytes)
}

func (r *rig) claimsNothing() {
	eventually(r.tb, "all memory was given back", func() bool { return r.claimed() == 0 })
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(data)
	w.Close()
	return packed.Bytes()
}

// repeating returns a request whose list of messages is a text so many times, between two others.
func repeating(opening, text string, times int, closing string) []byte {
	return []byte(`{"model":"mock","messages":[` + opening + strings.Repeat(text, times) + closing + `]}`)
}

const tiny = `{"role":"user","content":"a"}`

func TestTheLimitsOnMessagesAndValues(t *testing.T) {
	r, count := startCounting(t, forced(window))
	for name, body := range map[string][]byte{
		"messages":           repeating("", tiny+",", 100_000, tiny),
		"values":             repeating(`{"role":"user","content":[`, "0,", 1<<21, "0]}"),
		"flattened messages": repeating(`{"role":"system","content":"You are a context summarization assistant"},{"role":"user","content":"<conversation>\n`, `[User]: a\n\n`, 100_001, `\n</conversation>"}`),
	} {
		t.Run(name, func(t *testing.T) {
			r.sendBody(chat(mockprovider.OpenAI, 0).with("Content-Encoding", "gzip"), gzipped(body)).failed(t, http.StatusRequestEntityTooLarge, "input-oversize")
			r.sendBody(compaction(mockprovider.OpenAI, 0), body).failed(t, http.StatusRequestEntityTooLarge, "input-oversize")
		})
	}
	r.claimsNothing()
	if r.sendBody(chat(mockprovider.OpenAI, 0), repeating("", tiny+",", 99_999, tiny)); count.Load() != 1 {
		t.Errorf("upstream got %d requests, and one was within the limits", count.Load())
	}
}

func TestARequestThatNoBudgetLikeThisCouldHold(t *testing.T) {
	r := start(t, setup{config: proxy.Config{MaxMemoryBytes: 8 << 20}})
	bomb := gzipped(repeating(`{"role":"user","content":"`, "a", 20<<20, `"}`))
	eachProtocol(t, func(t *testing.T, protocol string) {
		a := r.sendBody(chat(protocol, 0).with("Content-Encoding", "gzip"), bomb)
		if a.failed(t, http.StatusRequestEntityTooLarge, "input-oversize"); !strings.Contains(a.body, "memory") {
			t.Error(a.body)
		}
	})
	r.claimsNothing()
}

// stall announces a request of a size, and sends so much of it.
func (r *rig) stall(announced, sent int) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	must(r.tb, err)
	r.tb.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprintf(conn, "POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", announced, strings.Repeat(" ", sent))
	must(r.tb, err)
	return conn
}

func TestToAnnounceALengthBuysNoMemory(t *testing.T) {
	const connections, each = 50, 96 << 10
	r, before := start(t, setup{}), liveHeap()
	for range connections {
		r.stall(33_000_000, 1)
	}
	eventually(t, "all were being read", func() bool { return r.claimed() > connections*each })
	if held := liveHeap() - before; held > connections*2*each {
		t.Errorf("they hold %d bytes", held)
	}
}

// pipes is a listener whose connections are in memory, and so run on synctest's clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return new(net.UnixAddr) }

func TestAnUploadThatStallsIsEndedAndASlowOneIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, config := make(pipes), forced(window)
		config.Upstream, config.Transport = "http://upstream.invalid", &mockprovider.Provider{Count: mockprovider.PerBytes(4),
			Latency: func(mockprovider.Request) time.Duration { return time.Hour }}
		var complaints strings.Builder
		server := &http.Server{Handler: newProxy(t, config), ErrorLog: log.New(&complaints, "", 0)}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		body := repeating("", "", 0, tiny)
		for sent, want := range map[int]int{len(body): http.StatusOK, 3: http.StatusBadRequest} {
			ours, theirs := net.Pipe()
			listener <- theirs
			fmt.Fprintf(ours, "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", len(body))
			for i := range sent {
				time.Sleep(20 * time.Second)
				_, _ = ours.Write(body[i : i+1])
			}
			resp, err := http.ReadResponse(bufio.NewReader(ours), nil)
			must(t, err)
			ours.Close()
			if resp.Body.Close(); resp.StatusCode != want {
				t.Errorf("%d of %d bytes got %s", sent, len(body), resp.Status)
			}
		}
		time.Sleep(time.Minute) // for the connections to end
		if synctest.Wait(); complaints.Len() > 0 {
			t.Error(complaints.String())
		}
	})
}

func TestAFullBudgetRefusesTheLargeAndServesTheSmall(t *testing.T) {
	const size = 4 << 20
	r := start(t, setup{config: proxy.Config{MaxMemoryBytes: 4 * size}, provider: func(p *mockprovider.Provider) { p.Window = 0 }})
	first, second := r.stall(size, size-1), r.stall(size, size-1)
	eventually(t, "both were being read", func() bool { return r.claimed() > 2*size })

	small, big := chat(mockprovider.OpenAI, 1), chat(mockprovider.OpenAI, size/turnBytes+50)
	r.send(small).summarised(t, small)
	a := r.sendFirst(paths[big.protocol], big, big.json())
	if a.failed(t, http.StatusTooManyRequests, "proxy-busy"); a.header.Get("Retry-After") == "" {
		t.Error(a.header)
	}
	first.Close()
	second.Close()
	r.claimsNothing()
	if a := r.send(big); a.err != nil {
		t.Error(a.err)
	}
}

func TestAStreamThatIsOpenClaimsNothingForItsRequest(t *testing.T) {
	r := start(t, setup{provider: func(p *mockprovider.Provider) {
		p.Window, p.Script = 0, func(_ mockprovider.Request, reply *mockprovider.Reply) { reply.Finish = mockprovider.Stall }
	}})
	q := chat(mockprovider.OpenAI, 250)
	resp, err := q.open(t.Context(), r.url, q.json())
	must(t, err)
	defer resp.Body.Close()
	eventually(t, "it held only its buffers", func() bool { return r.claimed() < len(q.json())/4 })
}

// holding is a transport that keeps each call in flight, and copies nothing.
type holding chan struct{}

func (h holding) RoundTrip(r *http.Request) (*http.Response, error) {
	h <- struct{}{}
	<-r.Context().Done()
	_, _ = io.Copy(io.Discard, r.Body)
	return nil, r.Context().Err()
}

func TestAClaimCoversWhatATakeoverHolds(t *testing.T) {
	const size, calls = 2 << 20, 2
	const textOpens, textCloses = `{"role":"user","content":"`, `"},` + tiny
	var lines strings.Builder
	for i := 0; lines.Len() < size; i++ {
		fmt.Fprintf(&lines, `the line %x\n`, i)
	}
	filled := func(opening, text, closing string) []byte { return repeating(opening, text, size/len(text), closing) }
	tokens.Load()
	for name, body := range map[string][]byte{
		"prose":         compaction(mockprovider.OpenAI, size/turnBytes).json(),
		"tiny messages": filled("", tiny+",", tiny),
		"tiny blocks":   repeating(`{"role":"user","content":[`, `"a",`, 1<<17-100, `"a"]},`+tiny),
		"short lines":   repeating(`{"role":"tool","tool_call_id":"a","content":"`, lines.String(), 1, textCloses),
		"wrappers":      repeating(textOpens, `<skill></skill>\na\n`, 20_000, textCloses),
		"flattened":     repeating(textOpens+`<conversation>\n`, `[User]: a\n\n`, 90_000, `\n</conversation>Sum it up."}`),
	} {
		t.Run(name, func(t *testing.T) {
			upstream, config := make(holding, 100), forced(200_000)
			config.Transport, config.FillRatio, config.Options.Concurrency = upstream, 0.01, calls
			r := start(t, setup{config: config})
			req := httptest.NewRequestWithContext(context.WithoutCancel(t.Context()), http.MethodPost, paths[mockprovider.OpenAI], bytes.NewReader(body))
			req.Header.Set(proxy.Header, proxy.Compact)
			before, w, done := liveHeap(), httptest.NewRecorder(), make(chan struct{})
			go func() {
				defer close(done)
				r.proxy.ServeHTTP(w, req)
			}()
			select {
			case <-upstream:
			case <-done:
				t.Fatal(w.Body)
			}
			held, claimed := liveHeap()-before, r.claimed()
			if t.Logf("%d KiB hold %d and claim %d", len(body)>>10, held>>10, claimed>>10); held > claimed {
				t.Fail()
			}
			r.proxy.Close()
			<-done
		})
	}
}
