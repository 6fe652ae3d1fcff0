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

// recognise returns whose compaction a request is, or "" if it is none.
func recognise(header http.Header, body jsontree.Value) agent {
	if agent := announced(header); agent != "" && agent != other {
		return agent
	}
	items := itemsOf(body)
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
	prompts := []jsontree.Value{body.Get("system"), body.Get("instructions")}
	for _, item := range items[:headLength(items)] {
		prompts = append(prompts, item.Get("content"))
	}
	for _, prompt := range prompts {
		// pi sends its history as one message. A longer request only quotes its prompt.
		if len(items) == headLength(items)+1 && slices.ContainsFunc(blocksOf(prompt), func(b jsontree.Value) bool { return opens(textOf(b), piOpening) }) {
			return pi
		}
	}
	return announced(header)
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

// itemsOf returns a request's messages. Responses lets a string stand for one.
func itemsOf(body jsontree.Value) []jsontree.Value {
	return blocksOf(body.Get("messages").Or(body.Get("input")))
}

// blocksOf returns the elements of a list, for which a string may stand.
func blocksOf(content jsontree.Value) []jsontree.Value {
	if content.IsString() {
		return []jsontree.Value{content}
	}
	return slices.Collect(content.Items())
}

func textOf(block jsontree.Value) jsontree.Value {
	if block.IsString() {
		return block
	}
	return block.Get("text")
}

func isSystem(item jsontree.Value) bool {
	role := item.Get("role")
	return role.Is("system") || role.Is("developer")
}

// headLength returns how many items the system prompt takes.
func headLength(items []jsontree.Value) (n int) {
	for n < len(items) && isSystem(items[n]) {
		n++
	}
	return n
}

// lastTurn returns the index of the last item that is not the system's, or -1.
func lastTurn(items []jsontree.Value) int {
	at := len(items) - 1
	for at >= 0 && isSystem(items[at]) {
		at--
	}
	return at
}

// isTrigger reports whether an item asks the provider for an encrypted summary.
func isTrigger(item jsontree.Value) bool { return item.Get("type").Is("compaction_trigger") }

// closingText returns the text that ends a user's message, if text does.
func closingText(item jsontree.Value) jsontree.Value {
	blocks := blocksOf(item.Get("content"))
	switch {
	case item.IsString():
		return item
	case len(blocks) == 0 || !item.Get("role").Is("user"):
		return jsontree.Value{}
	}
	return textOf(blocks[len(blocks)-1])
}

// opens reports whether a string starts with words that JSON has no need to
// escape. It decodes nothing, as the string may be all of a large history.
func opens(text jsontree.Value, words string) bool {
	return text.IsString() && bytes.HasPrefix(text.Raw()[1:], []byte(words))
}
