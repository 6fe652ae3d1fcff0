package tokens

import (
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"github.com/tiktoken-go/tokenizer/codec"
)

var o200k = sync.OnceValue(codec.NewO200kBase)

// Load reads the vocabulary in, which takes some tens of milliseconds. A
// program that has other work to do first can call it in the background.
func Load() { o200k() }

// A history is measured many times over, and the same chunks are sampled each time. So
// their counts are remembered. A slot has a chunk's hash, with its count in the low bits.
var counted [1 << 14]atomic.Uint64

const countMask = 2*chunkBytes - 1

// exactCount returns the tokens of a chunk.
func exactCount(chunk string) int {
	hash := xxhash.Sum64String(chunk)
	slot := &counted[hash%uint64(len(counted))]
	if known := slot.Load(); known&^countMask == hash&^countMask {
		return int(known & countMask)
	}
	count, err := o200k().Count(chunk)
	if err != nil || count > countMask {
		return len(chunk) // no text has more tokens than bytes
	}
	slot.Store(hash&^countMask | uint64(count))
	return count
}
