package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history/document"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

// This part compacts on an account with a limit on tokens a minute, through each
// interface at its defaults. It runs in real time, as the vendors' headers do.

// A trial is one history on one account of one vendor.
type trial struct {
	*course
	protocol string
	body     []byte // the history, as a request to that vendor
	url      string // of the provider
	bench    *workbench
}

// A frontEnd is one way to ask for a compaction. It returns the messages that are kept as they were.
type frontEnd struct {
	name string
	run  func(context.Context, trial) ([]byte, error)
}

var frontEnds = []frontEnd{{"CLI", throughCLI}, {"Host", throughHost}, {"Proxy", throughProxy}, {"Chunking", throughChunking}}

func (t trial) connect(ctx context.Context) (txn.Summarizer, error) {
	return provider.New(ctx, provider.Config{
		Protocol: provider.Protocol(t.protocol), BaseURL: mockprovider.BaseURL(t.url, t.protocol), Model: "m", Limits: guard.Limits{Window: t.window},
	})
}

func throughCLI(ctx context.Context, t trial) ([]byte, error) {
	cmd := exec.CommandContext(ctx, t.bench.binary, "compact", "-", "-o", "-", "--store", t.bench.path(uuid.NewString()),
		"--provider", t.protocol, "--base-url", mockprovider.BaseURL(t.url, t.protocol), "--context-window", fmt.Sprint(t.window))
	cmd.Env, cmd.Stdin = []string{"HOME=" + t.bench.home}, bytes.NewReader(t.body)
	out, err := cmd.Output()
	_, tail, _ := bytes.Cut(out, []byte("</checkpoint>"))
	return tail, err
}

func throughHost(ctx context.Context, t trial) ([]byte, error) {
	s, connectErr := t.connect(ctx)
	d, parseErr := document.Parse(t.body)
	if err := errors.Join(connectErr, parseErr); err != nil {
		return nil, err
	}
	h, err := host.New(host.Config{Journal: new(store.Memory), Summarizer: s})
	if err != nil {
		return nil, err
	}
	source := txn.NewSlice(t.name, d.History)
	_, err = h.Agent(source).BeforeRequest(ctx)
	if _, compacted := source.History().Checkpoint(); !compacted && err == nil { // it is below the trigger
		_, err = h.Agent(source).Compact(ctx, host.Demand{})
	}
	var tail []byte
	for _, m := range source.History().Messages[1:] {
		tail = append(tail, m.Raw...)
	}
	return tail, err
}

func throughProxy(ctx context.Context, t trial) ([]byte, error) {
	p, err := proxy.New(ctx, proxy.Config{Upstream: t.url, Journal: new(store.Memory), Limits: guard.Limits{Window: t.window}})
	if err != nil {
		return nil, err
	}
	defer p.Close()
	server := httptest.NewServer(p)
	defer server.Close()
	const instruction = `,{"role":"user","content":"You are now acting as a compaction engine."}],"max_tokens":8192}`
	path := map[string]string{mockprovider.OpenAI: "/v1/chat/completions", mockprovider.Anthropic: "/v1/messages"}[t.protocol]
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+path, bytes.NewReader(slices.Concat(bytes.TrimSuffix(t.body, []byte("]}")), []byte(instruction))))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Anthropic-Version": {"2023-06-01"}}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && !bytes.Contains(reply, []byte("Notes on the work")) {
		err = errors.Newf("the proxy answered %.300s", reply)
	}
	return nil, err
}

func throughChunking(ctx context.Context, t trial) ([]byte, error) {
	s, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	return t.body, chunking(ctx, s, t.span, 3)
}

// step finds what each turn alone asks for.
var step = regexp.MustCompile(`Read \S+ from byte \d+ `)

// attempt returns a cell of the table: the seconds taken, beside those that the
// allowance forces on the input that the provider read.
func (t trial) attempt(ctx context.Context, via frontEnd, perMinute int, counts lineCounts) string {
	mock := newSlowProvider(t.window, counts, 1)
	mock.TokensPerMinute = perMinute
	server := httptest.NewServer(mock)
	defer server.Close()
	t.url = server.URL
	start := time.Now()
	left, err := via.run(ctx, t)
	took := time.Since(start).Seconds()
	if err != nil {
		return "fails: " + string(diag.CodeOf(err))
	}
	read := map[string]bool{}
	for _, req := range append(mock.Requests(), mockprovider.Request{Text: string(left)}) {
		for _, fact := range step.FindAllString(mockprovider.OwnPart(req.Text), -1) {
			read[fact] = read[fact] || req.Refusal == nil
		}
	}
	for _, fact := range step.FindAll(t.body, -1) {
		if !read[string(fact)] {
			return "loses " + string(fact)
		}
	}
	forced := 60 * float64(mock.billed-perMinute) / float64(perMinute)
	return fmt.Sprintf("%.0f s, %.2fx of %.0f s", took, took/forced, forced)
}

func raceLimits(ctx context.Context, dir string) error {
	b, sources, err := newWorkbench(ctx, dir)
	if err != nil {
		return err
	}
	var rows [][]string
	var running sync.WaitGroup
	for _, account := range []struct {
		perMinute int
		course    *course
	}{
		{2_000_000, &course{name: "6.2M on 850k, at 2M", tokens: 6_200_000, window: 850_000}},
		{500_000, &course{name: "1.8M on 200k, at 500k", tokens: 1_800_000, window: 200_000}},
		{30_000, &course{name: "180k on 200k, at 30k", tokens: 180_000, window: 200_000}},
	} {
		counts := lineCounts{}
		account.course.fill(sources, counts)
		for protocol, f := range map[string]format{mockprovider.OpenAI: formats[0], mockprovider.Anthropic: formats[2]} {
			path := filepath.Join(dir, "history.json")
			writeErr := f.write(path, sources, account.course.bytes*11/10) // JSON adds about a tenth
			body, err := os.ReadFile(path)
			if err := errors.Join(writeErr, err); err != nil {
				return err
			}
			cells := append([]string{account.course.name, protocol}, make([]string, len(frontEnds))...)
			rows = append(rows, cells)
			for i, via := range frontEnds {
				running.Go(func() {
					cells[2+i] = trial{course: account.course, protocol: protocol, body: body, bench: b}.attempt(ctx, via, account.perMinute, counts)
				})
				time.Sleep(3 * time.Second) // so that they do their own work one at a time
			}
		}
	}
	running.Wait()
	columns := []string{"History, window and tokens a minute", "Vendor"}
	for _, via := range frontEnds {
		columns = append(columns, via.name)
	}
	heading("Under a limit on rate", columns...)
	slices.SortFunc(rows, slices.Compare)
	for _, cells := range rows {
		row(cells...)
	}
	return nil
}
