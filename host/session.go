package host

import "sync"

// maxSessions is how many histories are remembered, beside those at work.
const maxSessions = 4096

// A session is what a host remembers of one history. It holds none of its text.
type session struct {
	used uint64 // Host.mu guards it

	// floor is held by the one compaction that may run. Unlike the journal's
	// lease, it can be waited for.
	floor chan struct{}

	mu           sync.Mutex
	gauge        gauge
	lesson       lesson
	sent         sent
	retries      int  // of the request that was sent last
	warned       bool // of the pressure that the history is under
	headReported bool
	setbacks     map[cause]setback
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
		s = &session{floor: make(chan struct{}, 1), setbacks: map[cause]setback{}}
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
