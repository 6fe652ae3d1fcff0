package excerpt

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Mark returns what stands where text was cut out of a message. It gives the
// number under which the whole message can be recalled, unless that is 0.
func Mark(number int) string {
	if number == 0 {
		return "[…]"
	}
	return "[…#" + strconv.Itoa(number) + "]"
}

// Ends returns where to cut the middle out of text so that about n bytes are
// left. Two thirds are from its start, and its end has the rest: that is where
// a writer puts the conclusion, the question or the next step.
func Ends(text string, n int) (from, to int) {
	from = Cut(text, n*2/3)
	to = RuneStart(text, max(from, len(text)-(n-from)))
	for _, sep := range breaks { // start the end at a break, if one is near
		if i := strings.Index(text[to:to+(len(text)-to)/2], sep); i >= 0 {
			return from, to + i + len(sep)
		}
	}
	return from, to
}

// Trim returns text, or else about n bytes of each of its ends, on lines of their
// own. It leaves no mark, and so is for bounding how much of a text is looked at.
func Trim(text string, n int) string {
	if len(text) <= 2*n {
		return text
	}
	return text[:RuneStart(text, n)] + "\n" + text[RuneStart(text, len(text)-n):]
}

// Middle returns text, or about n bytes of its two ends around a mark. A block
// of code that is cut is closed and opened again, so that no prose reads as code.
func Middle(text string, n int, mark string) string {
	if len(text) <= n+len(mark) {
		return text
	}
	from, to := Ends(text, n)
	return Around(text, from, to, mark)
}

// Around returns text with the bytes from..to replaced by a mark.
func Around(text string, from, to int, mark string) string {
	const fence = "```"
	start, end := strings.TrimSpace(text[:from]), strings.TrimSpace(text[to:])
	if strings.Count(start, fence)%2 == 1 {
		start += "\n" + fence + "\n"
	}
	if strings.Count(end, fence)%2 == 1 {
		end = "\n" + fence + "\n" + end
	}
	return strings.TrimSpace(start + " " + mark + " " + end)
}

// maxLineBytes keeps one long line from taking all of an excerpt.
const maxLineBytes = 240

// Lines returns text, or about n bytes of its best lines, in their order, and a
// mark. Of lines that rank alike, the earlier are kept. A repeated line is kept
// once, and one that ranks below 0 never.
func Lines(text string, n int, mark string, rank func(lines []string, i int) int) string {
	if len(text) <= n+len(mark) {
		return text
	}
	lines := strings.Split(text, "\n")
	ranks, order := make([]int, len(lines)), make([]int, len(lines))
	for i := range lines {
		ranks[i], order[i] = rank(lines, i), i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(ranks[b], ranks[a]) })
	var kept []int
	seen := map[string]bool{"": true}
	for _, i := range order {
		line := Start(strings.TrimSpace(lines[i]), min(maxLineBytes, max(n, maxLineBytes/3)))
		if ranks[i] < 0 || len(line) > n && len(kept) > 0 {
			break
		}
		if !seen[line] {
			seen[line], lines[i], kept, n = true, line, append(kept, i), n-len(line)-1
		}
	}
	slices.Sort(kept)
	var b strings.Builder
	for k, i := range kept {
		if k > 0 && strings.TrimSpace(strings.Join(lines[kept[k-1]+1:i], "")) != "" && !strings.HasSuffix(b.String(), "…") {
			b.WriteString(" …") // or two lines would read as if one followed the other
		}
		b.WriteString("\n" + lines[i])
	}
	return strings.TrimSpace(b.String() + " " + mark)
}
