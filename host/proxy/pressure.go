package proxy

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/compactx/compactx/history/document"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/wire"
)

const (
	// maxMeasuring bounds the requests that are being measured. One that finds no
	// room is not, and the next of its conversation is.
	maxMeasuring = 4
	// maxConversations bounds those that are remembered. One that is forgotten
	// may be reported twice.
	maxConversations = 4096
)

// A watch remembers how full conversations are, and nothing of what they say.
type watch struct {
	measuring slots
	arrivals  atomic.Uint64

	mu            sync.Mutex
	conversations map[uint64]conversation
}

// A conversation is the last request of one that was measured.
type conversation struct {
	arrival                          uint64 // measurements may finish out of order
	bytes, tokens, window, threshold int
}

func (c conversation) full() bool { return c.tokens > c.threshold }

// predicts reports whether a later request is on the same side of the threshold.
// No token is shorter than a byte.
func (c conversation) predicts(bytes int) bool {
	return c.window > 0 && bytes >= c.bytes && (c.full() || c.tokens+bytes-c.bytes <= c.threshold)
}

var seed = maphash.MakeSeed()

// notePressure logs when a conversation passes the threshold. It measures
// beside the request, which never waits for it.
func (p *Proxy) notePressure(x *exchange, body body) {
	size, items := len(body.Raw()), body.items
	first := headLength(items)
	if !p.config.worthMeasuring(size) || first == len(items) || wire.OnSubscription(x.in.Header) {
		return
	}
	model := body.Get("model").Text()
	key := maphash.Bytes(seed, items[first].Raw()) ^
		maphash.Comparable(seed, [...]string{model, x.in.Header.Get("Authorization"), x.in.Header.Get("X-Api-Key")})
	last := p.watch.get(key)
	if last.predicts(size) || !p.watch.measuring.tryTake() {
		return
	}
	// The request's own claim ends when it has been sent, and a warning is not worth another's refusal.
	memory, cost := p.memory.claim(), size+decodingCost(body)
	if cost > p.config.MaxMemoryBytes/4/maxMeasuring || memory.grow(cost) != nil {
		p.watch.measuring.give()
		return
	}
	last.arrival = p.watch.arrivals.Add(1)
	own := &exchange{in: x.in.Clone(p.life), target: x.target, protocol: x.protocol}
	p.spawn(func() {
		defer p.watch.measuring.give()
		defer memory.release()
		now, err := p.measure(own, body.Value, last)
		if err != nil {
			return
		}
		if passed := p.watch.put(key, now); !passed {
			return
		}
		p.metrics.pressure.Add(p.life, 1)
		p.config.Logger.WarnContext(p.life, "a conversation is near the end of its window, and its compaction will be taken over",
			"model", model, "tokens", now.tokens, "window", now.window, "percent", 100*now.tokens/now.window)
	})
}

// measure asks for a conversation's window only the first time.
func (p *Proxy) measure(x *exchange, body jsontree.Value, c conversation) (conversation, error) {
	doc, err := document.ParseAs(body.Raw(), x.protocol.Format)
	if err != nil {
		return c, err
	}
	if c.window == 0 {
		model, err := p.connect(p.life, x, doc.History.Model)
		if err != nil {
			return c, err
		}
		limits := model.Route().Limits
		c.window, c.threshold = limits.Window, p.config.threshold(limits)
	}
	c.bytes, c.tokens = len(body.Raw()), doc.History.Tokens()
	return c, nil
}

func (w *watch) get(key uint64) conversation {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.conversations[key]
}

// put reports whether the conversation has just passed the threshold.
func (w *watch) put(key uint64, c conversation) (passed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	last, known := w.conversations[key]
	if last.arrival > c.arrival {
		return false
	}
	if !known && len(w.conversations) >= maxConversations {
		for arbitrary := range w.conversations {
			delete(w.conversations, arbitrary)
			break
		}
	}
	w.conversations[key] = c
	return c.full() && !last.full()
}
