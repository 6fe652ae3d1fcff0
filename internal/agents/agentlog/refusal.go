package agentlog

import (
	"bufio"
	"bytes"
	"io"
	"regexp"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/overflow"
	"github.com/compactx/compactx/internal/zframe"
)

var (
	// rejected marks an error that sending the same request again would not cure.
	rejected = regexp.MustCompile(`(?i)\b(400|413|422)\b|invalid[_ ](request|argument)|bad[_ ]?request|ValidationException`)
	// elsewhere marks such an error that is no fault of the messages.
	elsewhere = regexp.MustCompile(`(?i)credit|billing|quota|(usage|rate|spend)[ _]limit|api[ _]key|authenticat|organization has been|` +
		`usage policy|content filter|\btools(\.\d+|\[\d+\])|max_tokens|unsupported (parameter|value)|` +
		`(selected|invalid|unknown) model|model\b.{0,80}(not supported|not found|does not exist)`)

	// The first that matches is the cause. An image in a tool's result is named with that result.
	causes = []struct {
		history.Refusal
		words *regexp.Regexp
	}{
		{history.TooLarge, regexp.MustCompile(`(?i)\b413\b|(request|payload|entity)[ _]too[ _]large`)},
		{history.RefusedImage, regexp.MustCompile(`(?i)image`)},
		{history.RefusedAttachment, regexp.MustCompile(`(?i)\bpdf|\.document\b|input_file|file_data`)},
		{history.RefusedReasoning, regexp.MustCompile(`(?i)encrypted|thinking|signature|reasoning|\brs_|different conversation`)},
		{history.BadID, regexp.MustCompile("(?i)duplicate|ids must be unique|should match pattern|(call_|[.`'])id['`]?:|with id .* not found")},
		{history.Unpaired, regexp.MustCompile(`(?i)tool[_ ](use|result|call|output)|function[_ ](call|response)|role .tool.`)},
	}
)

// Classify returns why a provider refused a request, given the code and message of
// an error. It returns "" for an error that the history did not cause.
func Classify(words string) history.Refusal {
	if said, overflowed := overflow.Find(words); said.PerMinute {
		return history.OverRate
	} else if overflowed {
		return history.TooLong
	}
	if !rejected.MatchString(words) || elsewhere.MatchString(words) {
		return ""
	}
	for _, cause := range causes {
		if cause.words.MatchString(words) {
			return cause.Refusal
		}
	}
	return history.Unexplained
}

// A Fallible agent's records can say that a request failed.
type Fallible interface {
	// FailureMark returns text that every such record holds, so that no other need be parsed.
	FailureMark() string
	// Failure returns the words of the error that a record reports, if it does.
	Failure(record jsontree.Value) string
}

// refusalSearchBytes keeps an enormous log from holding up a list.
const refusalSearchBytes = 32 << 20

// WasTooLong reports whether a provider has ever refused a session as too long. That
// tells its window, which only a whole reading can work out. Of a log in frames, which
// is slow to search, it sees only the end.
func WasTooLong(agent Fallible, f File) bool {
	size := min(f.Size, refusalSearchBytes)
	var text io.Reader = io.NewSectionReader(f.Data, f.Size-size, size)
	if zframe.Starts(f.Data) {
		tail, _ := jsonl.Tail(f.Data, f.Size)
		text = bytes.NewReader(zframe.SalvageEnd(tail))
	}
	lines, mark := bufio.NewScanner(text), []byte(agent.FailureMark())
	lines.Buffer(make([]byte, 64<<10), refusalSearchBytes)
	for lines.Scan() {
		if !bytes.Contains(lines.Bytes(), mark) {
			continue
		}
		record, _ := jsontree.Parse(jsonl.Trim(lines.Bytes()))
		if words := agent.Failure(record); words != "" && Classify(words) == history.TooLong {
			return true
		}
	}
	return false
}
