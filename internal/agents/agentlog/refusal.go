package agentlog

import (
	"regexp"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/overflow"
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

// NamesWindow reports whether an error tells the window, so that [Agent.Peek] must
// leave the log to be read whole.
func NamesWindow(words string) bool { return words != "" && Classify(words) == history.TooLong }
