package proxy

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/marker"
)

// Header, with the value [Compact], says that a request is a compaction. On the
// proxy's own calls it holds their [marker.Purpose], and no proxy takes those over.
const (
	Header  = "X-Compactx"
	Compact = "compact"
)

// An agent is a kind of client whose compactions we know.
type agent string

const (
	dsh    agent = "dsh"
	claude agent = "claude-code"
	codex  agent = "codex"
	pi     agent = "pi"
	other  agent = "other" // it sent Header
)

// The headers by which agents announce a compaction.
const (
	dshHeader    = "X-Deepseek-Harness-Compact"
	claudeHeader = "X-Claude-Code-Request-Class"
	codexHeader  = "X-Codex-Turn-Metadata"
)

// openings start the instructions that agents put at the end of a history.
var openings = map[agent]string{
	dsh:    "You are now acting as a compaction engine",
	claude: "CRITICAL: Respond with TEXT ONLY",
	codex:  "You are performing a CONTEXT CHECKPOINT COMPACTION",
}

// piOpening starts the system prompt of pi's compactions.
const piOpening = "You are a context summarization assistant"

// customised reports whether an agent's instruction has words of the user's, such as those after /compact.
func (a agent) customised(instruction string) bool {
	switch a {
	case claude:
		return strings.Contains(instruction, "\nAdditional Instructions:")
	case pi:
		return strings.Contains(instruction, "\nAdditional focus:")
	case codex: // its compact_prompt takes the place of the whole
		return !strings.HasPrefix(instruction, openings[codex])
	default:
		return false
	}
}

// recognise returns whose compaction a request is, or "" if it is none.
func recognise(header http.Header, body body) agent {
	if agent := announced(header); agent != "" && agent != other {
		return agent
	}
	items := body.items
	if at := lastTurn(items); at >= 0 {
		if isTrigger(items[at]) {
			return codex
		}
		text := closingText(items[at])
		for agent, opening := range openings {
			if opens(text, opening) {
				return agent
			}
		}
	}
	if fromPi(body.Value, items) {
		return pi
	}
	return announced(header)
}

// fromPi reports whether a request is pi's summariser's prompt and one message.
// A longer one only quotes that prompt.
func fromPi(body jsontree.Value, items []jsontree.Value) bool {
	head := items[:headLength(items)]
	if len(items) != len(head)+1 {
		return false
	}
	prompt := slices.Concat(blocksOf(body.Get("system")), blocksOf(body.Get("instructions")))
	for _, item := range head {
		prompt = append(prompt, blocksOf(item.Get("content"))...)
	}
	return slices.ContainsFunc(prompt, func(block jsontree.Value) bool { return opens(textOf(block), piOpening) })
}

// announced returns whose compaction a request's headers say that it is, or "".
func announced(header http.Header) agent {
	switch {
	case header.Get(dshHeader) == "1":
		return dsh
	case header.Get(claudeHeader) == "compaction":
		return claude
	case strings.EqualFold(header.Get(Header), Compact):
		return other
	}
	if metadata := header.Get(codexHeader); strings.Contains(metadata, "compaction") {
		if v, _ := jsontree.Parse([]byte(metadata)); v.Get("request_kind").Is("compaction") {
			return codex
		}
	}
	return ""
}

func isOwnCall(header http.Header) bool {
	purpose := marker.Purpose(header.Get(Header))
	return purpose == marker.PurposeSegment || purpose == marker.PurposeMerge || purpose == marker.PurposeFinal
}

func fromCodex(header http.Header) bool {
	for name := range header {
		if strings.HasPrefix(name, "X-Codex-") {
			return true
		}
	}
	return strings.HasPrefix(header.Get("Originator"), "codex")
}

// opens reports whether a string starts with words that JSON has no need to
// escape. It decodes nothing, as the string may be all of a large history.
func opens(text jsontree.Value, words string) bool {
	return text.IsString() && bytes.HasPrefix(text.Raw()[1:], []byte(words))
}
