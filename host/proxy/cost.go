package proxy

import "bytes"

// This file estimates the memory that work on a request takes, beyond its body.
// TestAClaimCoversWhatATakeoverHolds keeps the estimates honest.
const (
	// streamBytes covers a request's connections, goroutines and buffers while it is open.
	streamBytes = 96 << 10

	// partBytes is what one part of a message takes, with its pin, and lineBytes one line in the index of repeats.
	partBytes, lineBytes = 400, 32
)

// decodingCost returns what a body takes as a history, measured and planned.
//
// Any value may become a part. A text may become two more at each of pi's labels and at
// each closing tag, which could end a harness's wrapper.
func decodingCost(b body) int {
	count := func(text string) int { return bytes.Count(b.Raw(), []byte(text)) }
	parts := b.values + 2*(count(`\n\n[`)+count(`</`)+count(`<\/`)+count(`\u003c/`))
	return len(b.Raw()) + partBytes*parts + lineBytes*count(`\n`)
}

// callingCost returns what the calls in flight take for a request of a size. Each
// is held twice: as a prompt, and as a body.
func (c Config) callingCost(size int) int {
	const usualConcurrency = 12
	return 2 * min(size, max(c.Options.Concurrency, usualConcurrency)*min(size, c.Limits.MaxBodyBytes))
}
