package checkpoint

import (
	"strconv"
	"strings"
)

// RecordPreface opens a record: a summary that was made by rule, as a list of
// entries that each start a line with the number of a message.
const RecordPreface = "What was said and done, in order, quoted by rule. […#N] marks a cut in message #N. " +
	"A call succeeded unless it says otherwise. Reasoning, the content of files and minor steps are left out."

// IsRecord reports whether a summary is a record.
func IsRecord(summary string) bool { return strings.HasPrefix(summary, RecordPreface) }

// EntryAt returns the number of the entry that a line of a record starts, and the
// rest of the line. A record escapes any other line that would look like one.
func EntryAt(line string) (number int, rest string, ok bool) {
	line, marked := strings.CutPrefix(line, "#")
	digits := len(line) - len(strings.TrimLeft(line, "0123456789"))
	rest, spaced := strings.CutPrefix(line[digits:], " ")
	if !marked || !spaced {
		return 0, "", false
	}
	number, err := strconv.Atoi(line[:digits])
	return number, rest, err == nil
}

// Interleave returns a record with the user's words in their places, each after
// the entries of the messages before it. A record leaves those words to us, so
// that they stand once and are exact.
func (p Pins) Interleave(record string) string {
	var b strings.Builder
	words := p.Words
	for line := range strings.Lines(record + "\n") {
		number, _, starts := EntryAt(line)
		for ; starts && len(words) > 0 && words[0].Number < number; words = words[1:] {
			b.WriteString("\n" + words[0].line())
		}
		b.WriteString(line)
	}
	for _, w := range words {
		b.WriteString("\n" + w.line())
	}
	return strings.TrimSuffix(b.String(), "\n")
}
