package host

import (
	"cmp"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/txn"
)

const (
	// A count of a request below minCounted tokens is mostly the provider's template.
	minCounted = 2000
	// maxRatio is past any real tokenizer.
	maxRatio = 8
)

// A lesson is what a provider has shown of one model's real limits.
type lesson struct {
	model   string
	ratio   float64    // its tokens to one of ours; 0 until it has counted
	ceiling guard.Size // in our tokens; a measure is 0 until a request is refused by it
}

// ours converts the provider's tokens to our own. It never gives more.
func (l lesson) ours(tokens int) int { return int(float64(tokens) / max(1, l.ratio)) }

func (l lesson) room(stated guard.Size) guard.Size {
	if stated.Tokens < guard.Unlimited {
		stated.Tokens = l.ours(stated.Tokens)
	}
	return guard.Size{Tokens: lower(stated.Tokens, l.ceiling.Tokens), Bytes: lower(stated.Bytes, l.ceiling.Bytes)}
}

func (l lesson) afterCount(counted int, request guard.Size) lesson {
	if request.Tokens >= minCounted && counted > 0 {
		l.ratio = min(maxRatio, float64(counted)/float64(request.Tokens))
	}
	return l
}

// afterRefusal believes a limit that is named. Beyond that it lowers the window
// by half at most: a refusal can have other causes, and a window too high costs
// one refused request, where one too low costs the history at every turn.
func (l lesson) afterRefusal(refusal *txn.CallError, request, stated guard.Size) lesson {
	if refusal.Err.Code == diag.BodyTooLarge {
		l.ceiling.Bytes = lower(l.ceiling.Bytes, request.Bytes/2)
		return l
	}
	l = l.afterCount(refusal.Counted, request)
	window := l.ours(lower(stated.Tokens, refusal.Limit))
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
		s.lesson = s.lesson.afterCount(inputTokens, s.sent.size)
	}
}
