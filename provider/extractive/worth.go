package extractive

import (
	"regexp"
	"strings"

	"github.com/compactx/compactx/internal/excerpt"
)

// A worth says how much room the two halves of an entry deserve, beside those of
// other entries of the same age.
type worth struct{ head, body float64 }

var worths = map[kind]worth{
	earlier:     {head: 40},
	instruction: {head: 8},
	answer:      {head: 10},
	question:    {head: 6},
	remark:      {head: 3},
	report:      {head: 6, body: 8},
	called:      {head: 2, body: 6},
	event:       {head: 4, body: 2},
	ran:         {head: 2, body: 0.8},
	wrote:       {head: 4, body: 2.5},
	edited:      {head: 2, body: 1.5},
	removed:     {head: 4},
	looked:      {head: 0.4},
}

var (
	// fetches matches commands whose output comes from elsewhere, and so may be gone or different by now.
	fetches = regexp.MustCompile(`(?:^|[\s;&|(])(?:gh|glab|curl|wget|jira|linear|kubectl|psql|mysql|sqlite3|ssh|aws|gcloud) `)
	// publishes matches commands that leave a mark outside the working tree.
	publishes = regexp.MustCompile(`\bgit (?:commit|push|merge|rebase|tag|checkout|switch|reset|stash|cherry-pick|revert)\b|\bgh \w+ create\b`)
)

// Past longRemark bytes, a remark is an analysis or a proposal.
const longRemark = 600

// announces reports whether a remark is one short sentence. Such a one mostly says
// what the next call is for, and a longer one what the last has shown.
func announces(remark string) bool {
	const brief, sentence = 70, 160
	return len(remark) < brief || len(remark) < sentence && !strings.Contains(remark, ". ")
}

func (e *entry) worth() worth {
	w := worths[e.kind]
	switch {
	case e.spare:
		w = worth{body: 0.04}
	case e.status == refused:
		w.head = max(w.head, 8) // the user's reason makes no sense without it
	case e.kind == remark && announces(e.head):
		w.head = 0.5
	case e.kind == remark && len(e.head) > longRemark:
		w.head = 7
	case e.kind == ran && e.status == "" && publishes.MatchString(e.head):
		w = worth{head: 4, body: 2}
	case e.kind == ran && e.status == "" && fetches.MatchString(e.head):
		w.body = 5
	case strings.HasPrefix(e.status, failed) && e.kind == ran:
		w = worth{head: 2.5, body: 3}
	case strings.HasPrefix(e.status, failed):
		w = worth{head: 0.8, body: 0.8} // a tool that was misused, and then mostly called again
	}
	if e.superseded && e.status == "" {
		w = worth{head: w.head / 3, body: w.body / 3}
	}
	return w
}

// leastHead returns the shortest start of the entry's head that makes sense by
// itself: a remark's first sentence, or all of an ordinary command.
func (e *entry) leastHead() int {
	const command, sentence = 200, 320
	start := e.head[:min(len(e.head), sentence)]
	switch end := strings.Index(start, ". "); {
	case e.kind != remark && e.kind != answer:
		return command
	case end >= 0:
		return end + len(". ")
	}
	return sentence
}

// cutHead returns about n bytes of the entry's head. A short remark keeps whole
// sentences from its start, since that is where it says what was found.
func (e *entry) cutHead(n int) string {
	mark := excerpt.Mark(e.number)
	if e.kind == remark && n < min(len(e.head), longRemark) {
		if end := strings.LastIndex(e.head[:n], ". "); end >= 0 {
			return e.head[:end+len(". ")] + mark
		}
	}
	return excerpt.Skim(e.head, n, mark)
}

// cutBody returns about n bytes of the entry's body. Of prose it keeps the two
// ends, and of a listing the lines that say most.
func (e *entry) cutBody(n int) string {
	mark := excerpt.Mark(e.bodyNumber)
	switch {
	case e.status == "" && (e.kind == edited || e.kind == wrote):
		return excerpt.Lines(e.body, n, mark, rankChange)
	case e.kind == ran && (e.status != "" || !fetches.MatchString(e.head)):
		return excerpt.Lines(e.body, n, mark, rankOutput)
	}
	return excerpt.Skim(e.body, n, mark)
}

var declaration = regexp.MustCompile(`^[+-](?:(?:export|pub|public|private|protected|static|async|default)(?:\(\w+\))? )*` +
	`(?:func|fn|def|function|class|type|struct|enum|interface|trait|impl|const|var|CREATE|ALTER|#+) |^[+-](?:t\.Run|describe|it|test)\(`)

// rankChange puts first the lines of a diff that name something, and what was
// added before what was taken out.
func rankChange(lines []string, i int) (rank int) {
	line := lines[i]
	switch {
	case len(strings.Trim(line, "+-{}()[];, ")) < 3:
		return -1
	case declaration.MatchString(line):
		rank = 5
	case strings.HasPrefix(line, "+//"), strings.HasPrefix(line, "+*"):
		return 2
	}
	if line[0] == '+' {
		rank += 3
	}
	if strings.Contains(line, `"`) { // a message, a key or a flag
		rank++
	}
	return rank
}

// troubles mark the lines of an output that say what went wrong. They only choose
// what to quote: whether a command failed is for its harness to say.
var troubles = excerpt.NewCues("fail", "failed", "failure", "error", "panic", "fatal", "exception", "traceback", "assert",
	"expected", "undefined", "cannot", "denied", "not found", "no such", "conflict", "rejected")

// position matches the file and line with which compilers and tests start a complaint.
var position = regexp.MustCompile(`\.\w+[:(]\d+`)

// rankOutput puts first the lines that tell of trouble, then the two ends, where
// a command says what it did and how it ended.
func rankOutput(lines []string, i int) int {
	line := lines[i][:min(len(lines[i]), 400)]
	switch {
	case strings.HasPrefix(line, "=== "), strings.HasPrefix(line, "?  "), strings.HasPrefix(line, "ok ") && i < len(lines)-1:
		return -1
	case strings.Contains(line, "--- FAIL"), strings.HasPrefix(line, "FAILED "), strings.HasPrefix(line, "panic:"):
		return 5
	case strings.Contains(line, "--- PASS"):
		return 0
	case strings.HasPrefix(line, "FAIL"):
		return 1
	case troubles.In(line), position.MatchString(line):
		return 4
	case i == 0 || i == len(lines)-1:
		return 3
	case i >= len(lines)-3 || troubles.In(lines[i-1]):
		return 2
	}
	return 1
}
