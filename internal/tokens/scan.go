package tokens

import "strings"

// A class is what the guess knows of a byte.
type class uint8

const (
	space class = iota
	newline
	vowel
	consonant
	capital
	digit
	mark
	shortEscape // a mark that JSON writes in two bytes
	tab
	control // JSON writes it in six
	lead2   // the first byte of a rune of two
	lead3
	lead4
	continuation

	classBits = 4
)

func classify(b byte) class {
	switch {
	case b == ' ':
		return space
	case b == '\t':
		return tab
	case b == '\n' || b == '\r':
		return newline
	case b < ' ':
		return control
	case b == '"' || b == '\\':
		return shortEscape
	case strings.IndexByte("aeiouy", b) >= 0:
		return vowel
	case 'a' <= b && b <= 'z':
		return consonant
	case 'A' <= b && b <= 'Z':
		return capital
	case '0' <= b && b <= '9':
		return digit
	case b < 0x80:
		return mark
	case b < 0xC0:
		return continuation
	case b < 0xE0:
		return lead2
	case b < 0xF0:
		return lead3
	}
	return lead4
}

func (c class) lower() bool  { return c == vowel || c == consonant }
func (c class) letter() bool { return c.lower() || c == capital }
func (c class) blank() bool  { return c == space || c == tab }
func (c class) mark() bool   { return c == mark || c == shortEscape }

// guess returns, in hundredths, the tokens that a byte of class c adds after
// bytes of classes a and b.
func guess(a, b, c class) uint64 {
	switch {
	case c.letter() && !b.letter():
		return 100
	case c == capital && b.lower():
		return 125
	case c == capital, c == consonant && b == consonant && a == consonant:
		return 45
	case c == digit && b != digit && b.blank():
		return 200
	case c == digit && b != digit, c == control:
		return 100
	case c == digit:
		return 28
	case c.mark() && !b.mark():
		return 72
	case c.mark() && a.mark():
		return 35
	case c == newline && !b.mark() && b != newline, c.blank() && b.blank() && !a.blank():
		return 95
	case c == lead2:
		return 40
	case c == lead3:
		return 85
	case c == lead4:
		return 200
	case c == continuation:
		return 0
	}
	return 3
}

// A scan adds up three things about each byte in one word, 16 bits or more
// apiece, which a chunk is too short to overflow.
const (
	escapesShift = 24
	wideShift    = 40
	fieldMask    = 1<<16 - 1
)

var (
	classes [256]class
	costs   [1 << (3 * classBits)]uint64 // by the classes of three bytes
)

func init() {
	for b := range classes {
		classes[b] = classify(byte(b))
	}
	for i := range costs {
		a, b, c := class(i>>(2*classBits)), class(i>>classBits&15), class(i&15)
		costs[i] = guess(a, b, c)
		switch {
		case c == control:
			costs[i] += 5 << escapesShift
		case c == shortEscape || c == tab || c == newline:
			costs[i] += 1 << escapesShift
		case c >= lead2:
			costs[i] += 1 << wideShift
		}
	}
}

// A reading is what one pass over a chunk finds.
type reading struct {
	guess   float64
	escapes int // the bytes that JSON adds
	kind    int
}

// Chunks are classed by how dense the guess finds them, and by what sways it:
// text outside ASCII, and runs of one byte.
const (
	densities = 8
	kindCount = 3 * densities
)

func scan(chunk string) reading {
	var sum uint64
	var recent, repeats uint
	var last byte
	for i := range len(chunk) {
		b := chunk[i]
		recent = recent<<classBits | uint(classes[b])
		sum += costs[recent%uint(len(costs))]
		repeats += (uint(b^last) - 1) >> 31 & 1
		last = b
	}
	hundredths := int(sum&(1<<escapesShift-1)) + 1
	kind := min(densities-1, max(0, hundredths/len(chunk)-15)/6)
	switch {
	case int(sum>>wideShift&fieldMask) > len(chunk)/4:
		kind += densities
	case int(repeats) > len(chunk)/2:
		kind += 2 * densities
	}
	return reading{float64(hundredths) / 100, int(sum >> escapesShift & fieldMask), kind}
}
