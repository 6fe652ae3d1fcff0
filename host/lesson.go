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

func (l lesson) room(stated guard.Size) guard.Size {
	if stated.Tokens < guard.Unlimited {
		stated.Tokens = int(float64(stated.Tokens) / max(1, l.ratio))
	}
	return guard.Size{Tokens: lower(stated.Tokens, l.ceiling.Tokens), Bytes: lower(stated.Bytes, l.ceiling.Bytes)}
}

func (l lesson) afterCount(counted int, request guard.Size) lesson {
	if request.Tokens >= minCounted && counted > 0 {
		l.ratio = min(maxRatio, float64(counted)/float64(request.Tokens))
	}
	return l
}

func (l lesson) afterRefusal(refusal *txn.CallError, request guard.Size) lesson {
	if refusal.Err.Code == diag.BodyTooLarge {
		l.ceiling.Bytes = lower(l.ceiling.Bytes, request.Bytes/2)
		return l
	}
	l = l.afterCount(refusal.Counted, request)
	named := int(float64(refusal.Limit) / max(1, l.ratio))
	l.ceiling.Tokens = lower(l.ceiling.Tokens, lower(request.Tokens, named))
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
