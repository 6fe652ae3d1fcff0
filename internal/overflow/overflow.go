// Package overflow reads a provider's refusal of a request with too many tokens,
// in a response or in an agent's log.
package overflow

import (
	"regexp"
	"strconv"
	"strings"
)

// maxTokens is beyond any window.
const maxTokens = 1 << 28

// known are how providers say that a request has too many tokens.
// LIMIT stands for the limit, and COUNT for an exact count of the input.
var known = wordings(
	// OpenAI.
	`input tokens exceed the configured limit of LIMIT tokens(?:\. your messages resulted in COUNT tokens)?`,
	`input exceeds the context window`,
	// A rate limit that no wait cures. What it says was requested is a guess.
	`request too large for .*(?P<rate>tokens per min).*?limit LIMIT`,
	// OpenAI, DeepSeek, OpenRouter and vLLM. OpenRouter's "about" and vLLM's
	// "at least" are no counts.
	`maximum context length is LIMIT tokens.*(?:resulted in|contains|request has) COUNT (?:input )?tokens`,
	`maximum context length is LIMIT tokens.*\(COUNT in the messages, \d+ in the completion`,
	`maximum context length is LIMIT`,
	// Anthropic.
	`prompt is too long(?:: COUNT tokens > LIMIT)?`,
	`exceed context limit: COUNT \+ \d+ > LIMIT`,
	// Gemini.
	`input token count (?:\(?COUNT\)? )?exceeds the maximum number of tokens allowed(?: \(?LIMIT)?`,
	// Copilot.
	`prompt token count of COUNT exceeds the limit of LIMIT`,
	// llama.cpp.
	`(?:\(COUNT tokens\) )?exceeds the available context size(?: \(LIMIT tokens)?`,
	// Ollama.
	`prompt is longer than the context length`,
	`input length exceeds the context length`,
	`exceeded max context length`,
	// z.ai, Qwen, Together and OpenRouter.
	`prompt too long`,
	`prompt exceeds max length`,
	`range of input length should be(?: \[1, LIMIT\])?`,
	`(?:\(COUNT tokens\) )?is longer than the model's context length(?: \(LIMIT tokens)?`,
	`(?:input length COUNT )?exceeds the maximum allowed input length(?: of LIMIT)?`,
	// Bedrock, xAI, Mistral, Kimi, MiniMax, LM Studio and Groq.
	`input is too long for requested model`,
	`maximum prompt length is LIMIT`,
	`too large for model with LIMIT maximum context length`,
	`exceeded model token limit(?:: LIMIT)?`,
	`context window exceeds limit`,
	`greater than the context length`,
	`reduce the length of the messages`,
	// Claude Code and Codex, which log their own words in place of the provider's.
	`context limit reached`,
	`ran out of room in the model's context window`,
	// Relays, in their own words.
	`exceeds (?:the )?(?:model's )?maximum context length(?: (?:of |\()LIMIT)?`,
	`context[ _](?:length|window)[ _]exceeded`,
)

func wordings(patterns ...string) []*regexp.Regexp {
	numbers := strings.NewReplacer("LIMIT", `(?P<limit>\d+(?:,\d{3})*)`, "COUNT", `(?P<count>\d+(?:,\d{3})*)`)
	compiled := make([]*regexp.Regexp, len(patterns))
	for i, pattern := range patterns {
		compiled[i] = regexp.MustCompile(numbers.Replace(pattern))
	}
	return compiled
}

// A Refusal is what a provider said of a request that overflowed. Either size may be 0.
type Refusal struct {
	Limit, Counted int
	PerMinute      bool // the limit is the account's, and not the model's window
}

// Find reports whether words say that a request overflowed, and what sizes they name.
func Find(words string) (Refusal, bool) {
	words = strings.ToLower(words)
	for _, wording := range known {
		match := wording.FindStringSubmatch(words)
		if match == nil {
			continue
		}
		number := func(name string) int {
			if i := wording.SubexpIndex(name); i > 0 {
				if n, err := strconv.Atoi(strings.ReplaceAll(match[i], ",", "")); err == nil && n < maxTokens {
					return n
				}
			}
			return 0
		}
		return Refusal{number("limit"), number("count"), wording.SubexpIndex("rate") > 0}, true
	}
	return Refusal{}, false
}
