package host

import (
	"sync"
	"sync/atomic"
)

// maxSessions is how many histories are remembered, beside those at work.
const maxSessions = 4096

// A session is what a host remembers of one history. It holds none of its text.
type session struct {
	used uint64 // Host.mu guards it

	// gate is a mutex that a context can interrupt. The one compaction of this
	// history that may run in this process holds it. The journal's lease excludes
	// others too, but can only be polled.
	gate chan struct{}

	proven, provenInLedger atomic.Bool // the history has had a proof

	mu           sync.Mutex
	gauge        gauge
	limits       realLimits
	sent         sent
	retries      int  // of the request that was sent last
	unseen       int  // messages summarised unread, of which no request has told
	warned       bool // of the pressure that the history is under
	headReported bool
	backoffs     map[cause]backoff
	preparation  preparation
	failure      *failure // of the last compaction
}

// session returns what is remembered of a source. Call it from a task on that
// source, which keeps the session from being forgotten.
func (h *Host) session(id string) *session {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.sessions[id]
	if s == nil {
		if len(h.sessions) >= maxSessions {
			h.evict()
		}
		s = &session{gate: make(chan struct{}, 1), backoffs: map[cause]backoff{}}
		h.sessions[id] = s
	}
	h.uses++
	s.used = h.uses
	return s
}

// remembered returns the agent's session, or nil if the host has none.
func (a Agent) remembered() *session {
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	return a.host.sessions[a.source.ID()]
}

// evict forgets the session that has been idle for longest, and its job.
func (h *Host) evict() {
	var oldest string
	used := h.uses + 1
	for id, s := range h.sessions {
		if s.used < used && !h.tasks.Busy(id) {
			oldest, used = id, s.used
		}
	}
	if used <= h.uses {
		delete(h.sessions, oldest)
		h.tasks.Forget(oldest)
	}
}
