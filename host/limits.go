package host

import (
	"cmp"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/txn"
)

// A count of a request below minCounted tokens is mostly the provider's template.
const minCounted = 2000

// realLimits are what a provider's counts and refusals have shown of one model,
// whatever the configuration says of it.
type realLimits struct {
	model   string
	ratio   tokens.Ratio
	ceiling guard.Size // in our tokens; a measure is 0 until a request is refused by it
}

func (l realLimits) room(stated guard.Size) guard.Size {
	if stated.Tokens < guard.Unlimited {
		stated.Tokens = l.ratio.Ours(stated.Tokens)
	}
	return guard.Size{Tokens: lower(stated.Tokens, l.ceiling.Tokens), Bytes: lower(stated.Bytes, l.ceiling.Bytes)}
}

func (l realLimits) afterCount(counted int, request guard.Size) realLimits {
	if request.Tokens >= minCounted && counted > 0 {
		l.ratio = tokens.Observed(counted, request.Tokens)
	}
	return l
}

// afterRefusal believes a limit that is named. Beyond that it lowers the window
// by half at most: a refusal can have other causes, and a window too high costs
// one refused request, where one too low costs the history at every turn.
func (l realLimits) afterRefusal(refusal *txn.CallError, request, stated guard.Size) realLimits {
	if refusal.Err.Code == diag.BodyTooLarge {
		l.ceiling.Bytes = lower(l.ceiling.Bytes, request.Bytes/2)
		return l
	}
	l = l.afterCount(refusal.Counted, request)
	window := l.ratio.Ours(lower(stated.Tokens, refusal.Limit))
	l.ceiling.Tokens = lower(l.ceiling.Tokens, min(window, max(request.Tokens, window/2)))
	return l
}

// lower returns the lower of two limits, of which 0 is none.
func lower(a, b int) int { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// Counted takes the input tokens, cached ones included, that the provider
// reported for the last request. It is optional. Without it, a model that
// counts far more than we estimate overflows once before the trigger adapts.
func (a Agent) Counted(inputTokens int) {
	if s := a.remembered(); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.limits = s.limits.afterCount(inputTokens, s.sent.size)
	}
}
