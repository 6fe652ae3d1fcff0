package guard_test

import (
	"testing"

	"github.com/compactx/compactx/guard"
)

func TestInputBudget(t *testing.T) {
	for name, c := range map[string]struct {
		limits              guard.Limits
		wanted, cap, budget int
	}{
		"the window binds":        {guard.Limits{Window: 200_000}, 0, 8192, 200_000 - 8192 - 4096},
		"the input ceiling binds": {guard.Limits{Window: 1_000_000, MaxInputTokens: 372_000, SafetyTokens: 4000}, 65_536, 65_536, 368_000 - 4096},
		"the route limits output": {guard.Limits{Window: 128_000, MaxOutputTokens: 4096}, 0, 4096, 128_000 - 4096 - 4096},
		"a small window":          {guard.Limits{Window: 8192}, 0, 2048, 5376},
	} {
		outputCap := c.limits.Cap(c.wanted)
		if budget := c.limits.InputBudget(outputCap); outputCap != c.cap || budget != c.budget {
			t.Errorf("%s: cap %d and budget %d, want %d and %d", name, outputCap, budget, c.cap, c.budget)
		}
	}
}
