package wire

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Target is the server and the model that a request is written for.
type Target struct {
	Host  string // without a port
	Model string // empty for a server that has only one

	// Effort is how hard the model should reason, or "" to leave that to it. Unless
	// the user has Insisted, it gives way to a replay's own setting and to a refusal.
	Effort   string
	Insisted bool

	refused uint // has a bit for each of the optionals that the server does not take
}

// In reports whether the host is the given domain or is below it.
func (t Target) In(domain string) bool {
	return strings.HasSuffix("."+strings.ToLower(t.Host), "."+domain)
}

var openAIReasoner = regexp.MustCompile(`^(?:openai/)?(?:o\d|gpt-([5-9])(?:\.(\d))?)`)

// An Era is a span of OpenAI's reasoning models that behave alike.
type Era int

// The eras.
const (
	NotOpenAIReasoner Era = iota
	BeforeGPT56
	// FromGPT56 shows a model its earlier reasoning, and charges for caching every prompt unless told not to.
	FromGPT56
)

// Era tells from the model's name.
func (t Target) Era() Era {
	match := openAIReasoner.FindStringSubmatch(t.Model)
	if match == nil {
		return NotOpenAIReasoner
	}
	if major, minor := plausible(match[1]), plausible(match[2]); 10*major+minor >= 56 {
		return FromGPT56
	}
	return BeforeGPT56
}

func (t Target) takes(field string) bool {
	i := slices.IndexFunc(optionals, func(o optional) bool { return o.field == field })
	return i < 0 || t.refused&(1<<i) == 0
}

// capField names the output cap in Chat Completions, or is "" if the server takes
// none. OpenAI's reasoning models reject max_tokens, and DeepSeek and Ollama know
// nothing else.
func (t Target) capField() string {
	names := []string{"max_tokens", "max_completion_tokens"}
	if t.In("openai.com") || t.In("openai.azure.com") || t.Era() != NotOpenAIReasoner {
		slices.Reverse(names)
	}
	for _, name := range names {
		if t.takes(name) {
			return name
		}
	}
	return ""
}

// An optional field is one that a request can do without, or has another name for.
type optional struct {
	field   string
	named   *regexp.Regexp // how a refusal names it
	efforts bool           // it carries the effort
}

var optionals = []optional{
	{field: "max_tokens", named: regexp.MustCompile(`\bmax_tokens\b`)},
	{field: "max_completion_tokens", named: regexp.MustCompile(`\bmax_completion_tokens\b`)},
	{field: "max_output_tokens", named: regexp.MustCompile(`\bmax_output_tokens\b`)},
	{field: "stream_options", named: regexp.MustCompile(`\bstream_options\b`)},
	{field: "prompt_cache_options", named: regexp.MustCompile(`\bprompt_cache_options\b`)},
	{"reasoning_effort", regexp.MustCompile(`reasoning.?effort|\bthinking\b`), true},
	{"reasoning", regexp.MustCompile(`reasoning.effort|['"]reasoning['"]|parameter: reasoning|^reasoning$`), true},
	{"output_config", regexp.MustCompile(`\boutput_config\b|\beffort\b`), true},
}

// unsupported matches a complaint about a field itself, and not about its size.
var unsupported = anyOf(`unsupported`, `not support`, `unknown`, `unrecogni[sz]ed`, `not permitted`, `not allowed`, `unexpected`, `invalid (?:value|parameter)`)

// Adapt returns the target without the optional field of a request that a refusal
// of it objects to, and that field's name. The name is "" if there is none.
func (p *Protocol) Adapt(t Target, request []byte, refusal *Refusal) (Target, string) {
	c := complaintIn(refusal.Body)
	if !unsupported.MatchString(c.words) && !c.labelled("unsupported_parameter", "unknown_parameter", "unsupported_value") {
		return t, ""
	}
	for i, o := range optionals {
		needed := o.efforts && t.Insisted || o.field == "max_tokens" && p == Messages
		sent := bytes.Contains(request[:min(len(request), settingsBytes)], []byte(strconv.Quote(o.field)+":"))
		if sent && !needed && (c.labels[o.field] || o.named.MatchString(c.words)) {
			t.refused |= 1 << i
			return t, o.field
		}
	}
	return t, ""
}
