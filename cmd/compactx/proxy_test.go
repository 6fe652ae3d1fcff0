package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

func TestProxy(t *testing.T) {
	s, upstream := newShell(t), &mockprovider.Provider{Window: 40_000, Count: mockprovider.PerBytes(4)}
	s.write("config.toml", fmt.Sprintf("upstream = %q\nlisten = \"127.0.0.1:0\"\nfill-ratio = 0.5\nallow-origin = [\"https://a.example\", \"https://b.example\"]\n", upstream.Start(t, mockprovider.OpenAI)))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stderr, logged := io.Pipe()
	status := make(chan int, 1)
	go func() {
		defer logged.Close()
		status <- run(ctx, []string{"proxy", "--verbose"}, &app{stdout: io.Discard, stderr: logged, getenv: func(name string) string { return s.env[name] }})
	}()
	var url, log string
	lines := bufio.NewScanner(stderr)
	for url == "" && lines.Scan() {
		log += lines.Text() + "\n"
		url = regexp.MustCompile(`http://127\.0\.0\.1:\d+$`).FindString(lines.Text())
	}
	rest := make(chan string)
	go func() {
		var text string
		for lines.Scan() {
			text += lines.Text() + "\n"
		}
		rest <- text
	}()

	body := fmt.Sprintf(`{"model":"mock","messages":[{"role":"user","content":%q},{"role":"user","content":"You are now acting as a compaction engine."}]}`,
		strings.Repeat("The build ran, and nothing changed. ", 3000))
	post := func(origin string) (status int, answer string) {
		req, _ := http.NewRequest(http.MethodPost, url+"/v1/chat/completions", strings.NewReader(body))
		req.Header.Set("Origin", origin)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err, log)
		}
		defer resp.Body.Close()
		data, _ := io.ReadAll(resp.Body)
		return resp.StatusCode, string(data)
	}
	if _, answer := post("https://c.example"); !strings.Contains(answer, "--allow-origin") {
		t.Error(answer)
	}
	answered, answer := post("https://b.example")
	stop()
	log += <-rest
	if got := <-status; got != 0 || answered != http.StatusOK {
		t.Errorf("status %d, after %s", got, answer)
	}
	for _, want := range []string{"fill_ratio=0.5", url + "/compactx/health", url + "/compactx/metrics", "compactx purge", "agent=dsh reason=tokens", "planned_calls=4", "purpose=segment", "took=", "draining"} {
		if !strings.Contains(log, want) {
			t.Errorf("no %q in:\n%s", want, log)
		}
	}
	s.expect(0, []string{"audit", "--verify"})
	s.expect(0, []string{"purge", "--all"}, "5 summaries")
}

func TestTheProxysOwnSummariserTakesNoSubscriptionToken(t *testing.T) {
	f := proxyFlags{engineFlags: engineFlags{provider: "anthropic", baseURL: new(mockprovider.Provider).Start(t, mockprovider.Anthropic)}}
	for _, variable := range []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"} {
		for key, want := range map[string]diag.Code{mockprovider.SubscriptionToken: diag.SubscriptionToken, "sk-ant-api03-mock": ""} {
			a := &app{getenv: func(name string) string { return map[string]string{variable: key}[name] }}
			if _, err := f.separate(a)(t.Context(), history.Route{Model: "mock"}); diag.CodeOf(err) != want {
				t.Errorf("%s=%s: %v", variable, key, err)
			}
		}
	}
}

func TestProxyThatCannotStart(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	s := newShell(t)
	s.expect(2, []string{"proxy"}, "--upstream is required")
	s.expect(2, []string{"proxy", "--upstream", "http://upstream.invalid", "--provider", "nobody"}, "--provider is one of")
	s.expect(2, []string{"proxy", "--upstream", "upstream.invalid", "--listen", "127.0.0.1:0"}, "must start with http")
	s.expect(2, []string{"proxy", "--upstream", "http://upstream.invalid", "--listen", taken.Addr().String()}, "listen-failed")
}
