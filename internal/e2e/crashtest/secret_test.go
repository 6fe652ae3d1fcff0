//go:build linux

package crashtest

import (
	"bytes"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

// shows runs a command, with and without --json, and checks all that it prints.
func (r *rig) shows(want string, args ...string) string {
	r.Helper()
	var all []byte
	for _, flag := range []string{"--json=false", "--json"} {
		out, _ := r.command(append(args, "--verbose", flag)...).CombinedOutput()
		all = append(all, out...)
	}
	r.keeps(strings.Join(args, " "), all, historySecret, keySecret, bodySecret)
	if !bytes.Contains(all, []byte(want)) {
		r.Errorf("%s did not print %q:\n%s", args, want, all)
	}
	return string(all)
}

func (r *rig) keeps(what string, text []byte, secrets ...string) {
	r.Helper()
	for _, secret := range secrets {
		if bytes.Contains(text, []byte(secret)) {
			r.Errorf("%s gives away %s:\n%.2000q", what, secret, text)
		}
	}
}

func TestSecretsStayOut(t *testing.T) {
	const quote = bodySecret + " " + keySecret + " " + historySecret
	refuse := func(status int, message string) func(*mockprovider.Reply) {
		return func(reply *mockprovider.Reply) {
			reply.Refusal = &mockprovider.Refusal{Status: status, Code: bodySecret, Message: message + quote}
			reply.Header = http.Header{"X-Request-Id": {bodySecret}}
		}
	}
	end := func(finish mockprovider.Finish) func(*mockprovider.Reply) {
		return func(reply *mockprovider.Reply) { reply.Text, reply.Finish = quote, finish }
	}
	var fault atomic.Value
	r := newRig(t, func(_ mockprovider.Request, reply *mockprovider.Reply) {
		fault.Load().(func(*mockprovider.Reply))(reply)
	})
	compact := r.engine("compact", r.file, "--in-place", "--strategy", "fold") // which does not wait and retry

	r.shows("calls", r.engine("plan", r.file)...)
	for code, f := range map[string]func(*mockprovider.Reply){
		"request-rejected":     refuse(http.StatusBadRequest, ""),
		"context-overflow":     refuse(http.StatusBadRequest, "This model's maximum context length is 2000 tokens. "),
		"auth-failed":          refuse(http.StatusUnauthorized, "Incorrect API key provided: "),
		"rate-limited":         refuse(http.StatusTooManyRequests, ""),
		"provider-unavailable": refuse(http.StatusInternalServerError, ""),
		"summary-truncated":    end(mockprovider.Length),
		"summary-refused":      end(mockprovider.Filtered),
		"connection-lost":      end(mockprovider.Hangup),
	} {
		fault.Store(f)
		r.shows(code, compact...)
	}
	fault.Store(func(reply *mockprovider.Reply) { reply.Text += historySecret })
	r.shows("Committed", compact...)
	r.shows("Restored", "undo", r.file)

	r.shows("no faults", "audit", "--verify")
	ids := regexp.MustCompile(`"id":"([0-9a-f-]{36})"`).FindAllStringSubmatch(r.shows("auth-failed", "audit"), -1)
	if len(ids) == 0 {
		t.Error("the audit lists no transaction")
	}
	for i := 0; i < len(ids); i += 2 { // each ran twice
		r.shows("open", "audit", ids[i][1])
	}
	db, err := os.ReadFile(r.store)
	r.must(err)
	r.keeps("the store", db, keySecret, bodySecret)

	r.shows("connection-lost", append(compact, "--model", "other", "--base-url", strings.Replace(r.url, "http://", "https://", 1)+"?key="+keySecret)...)
	for _, damaged := range []string{
		`{"role":"user","content":"` + historySecret, `{"role":"` + historySecret + `","content":"x"}`,
		`{"role":"user","` + historySecret + `":[1,}`, historySecret,
	} {
		r.must(os.WriteFile(r.file, []byte(`{"role":"user","content":"x"}`+"\n"+damaged+"\n"+`{"role":"user","content":"x"}`+"\n"), 0o600))
		r.shows("input-malformed", compact...)
	}
}
