package wire

import (
	"regexp"
	"strconv"
	"strings"
)

// overflowWordings are how providers say that a request has too many tokens.
// LIMIT stands for the limit, and COUNT for an exact count of the input.
var overflowWordings = wordings(
	// OpenAI.
	`input tokens exceed the configured limit of LIMIT tokens(?:\. your messages resulted in COUNT tokens)?`,
	`input exceeds the context window`,
	// A rate limit that no wait cures. What it says was requested is a guess.
	`request too large for .*tokens per min.*?limit LIMIT`,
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
)

func wordings(patterns ...string) []*regexp.Regexp {
	numbers := strings.NewReplacer("LIMIT", `(?P<limit>\d+(?:,\d{3})*)`, "COUNT", `(?P<count>\d+(?:,\d{3})*)`)
	compiled := make([]*regexp.Regexp, len(patterns))
	for i, pattern := range patterns {
		compiled[i] = regexp.MustCompile(numbers.Replace(pattern))
	}
	return compiled
}

func (c *complaint) overflows() bool {
	wording, _ := c.overflowWording()
	return wording != nil || c.labelled("context_length_exceeded", "model_max_prompt_tokens_exceeded", "exceed_context_size_error")
}

func (c *complaint) overflowWording() (*regexp.Regexp, []string) {
	for _, wording := range overflowWordings {
		if match := wording.FindStringSubmatch(c.words); match != nil {
			return wording, match
		}
	}
	return nil, nil
}

// sizes returns the limit and the count of an overflow. Either may be 0.
func (c *complaint) sizes() (limit, counted int) {
	wording, match := c.overflowWording()
	number := func(name string, n int) int {
		if n == 0 && wording != nil && wording.SubexpIndex(name) > 0 {
			n, _ = strconv.Atoi(strings.ReplaceAll(match[wording.SubexpIndex(name)], ",", ""))
		}
		if n < 0 || n >= maxCount {
			return 0
		}
		return n
	}
	return number("limit", c.limit), number("count", c.counted)
}
