package main

import (
	"path/filepath"
	"testing"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

func TestRealRequestsFitASmallerWindowWithNoModel(t *testing.T) {
	corpus := logtest.Outside(t, "COMPACTX_TEST_CORPUS")
	for _, protocol := range []string{mockprovider.OpenAI, mockprovider.Anthropic} {
		s := newShell(t)
		o := s.compact(0, filepath.Join(corpus, "sessions", protocol, "real-long.json"), "--context-window", "64000", "-o", s.path("out.json"))
		if err := mockprovider.Accept(protocol, []byte(s.read(s.path("out.json"))), 64_000); err != nil || o.State != fsm.Committed {
			t.Errorf("%s is %s, and the provider says %v", protocol, o.State, err)
		}
		t.Logf("%s: %d tokens became %d, in %d calls", protocol, *o.TokensBefore, *o.TokensAfter, *o.Calls)
	}
}
