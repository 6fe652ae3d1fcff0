package judge

import (
	"regexp"
	"strings"
)

var (
	thinkingOpens = regexp.MustCompile(`(?i)^<(think|thinking|thought|reasoning)>`)
	// Some servers put the opening tag in the prompt, so that a reply has only the closing one.
	thinkingCloses = regexp.MustCompile(`(?m)^</think>\s*$`)
)

// Answer returns a reply without the thinking that some models write before it.
// Thinking that is never closed leaves nothing.
func Answer(reply string) string {
	for {
		reply = strings.TrimSpace(reply)
		if tag := thinkingOpens.FindStringSubmatch(reply); tag != nil {
			_, reply, _ = strings.Cut(reply, "</"+tag[1]+">")
		} else if at := thinkingCloses.FindStringIndex(reply); at != nil && !strings.Contains(reply[:at[0]], "<think>") {
			reply = reply[at[1]:]
		} else {
			return reply
		}
	}
}

// callMarkup matches the ways in which models write a tool call as text.
var callMarkup = regexp.MustCompile(`(?i)<[^<>\n]{0,16}(?:tool.?calls?|tool_use|function_calls|invoke name|function=)|\[tool_calls\]|` +
	`"name":\s*"[\w.-]+",\s*"(?:arguments|parameters|input)":|to=functions\.`)

// withoutCalls returns a reply without the tool calls that it ends in. A call names
// things from the material, and yet says nothing about it. A summary may quote one,
// but then as code, or with prose after it.
func withoutCalls(reply string) string {
	bare := strings.TrimRight(reply, "` \n")
	if bare == "" || !strings.ContainsAny(bare[len(bare)-1:], ">}]") {
		return reply
	}
	for _, at := range callMarkup.FindAllStringIndex(reply, -1) {
		line := reply[strings.LastIndexByte(reply[:at[0]], '\n')+1 : at[0]]
		if strings.Count(line, "`")%2 == 0 {
			return reply[:at[0]]
		}
	}
	return reply
}
