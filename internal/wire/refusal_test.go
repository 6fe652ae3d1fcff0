package wire

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/txn"
)

func saying(message string) string { return `{"error":{"message":` + strconv.Quote(message) + `}}` }

func TestOverflowWordings(t *testing.T) {
	const maximum = "This model's maximum context length is 8000 tokens. However, "
	for _, tc := range []struct {
		name, message  string
		limit, counted int
	}{
		{"OpenAI", "Input tokens exceed the configured limit of 8000 tokens. Your messages resulted in 9000 tokens.", 8000, 9000},
		{"OpenAI with commas", "Input tokens exceed the configured limit of 8,000 tokens. Your messages resulted in 9,000 tokens.", 8000, 9000},
		{"older OpenAI", maximum + "your messages resulted in 9000 tokens.", 8000, 9000},
		{"older OpenAI with functions", maximum + "you requested 9600 tokens (9000 in the messages, 100 in the functions, and 500 in the completion).", 8000, 0},
		{"Responses", "Your input exceeds the context window of this model.", 0, 0},
		{"Anthropic", "prompt is too long: 9000 tokens > 8000 maximum", 8000, 9000},
		{"older Anthropic", "input length and `max_tokens` exceed context limit: 7900 + 500 > 8000, decrease one", 8000, 7900},
		{"DeepSeek", maximum + "you requested 9500 tokens (9000 in the messages, 500 in the completion).", 8000, 9000},
		{"Gemini", "The input token count (9000) exceeds the maximum number of tokens allowed (8000).", 8000, 9000},
		{"Gemini without a count", "The input token count exceeds the maximum number of tokens allowed 8000.", 8000, 0},
		{"OpenRouter", "This endpoint's maximum context length is 8000 tokens. However, you requested about 9500 tokens (9000 of text input, 500 in the output).", 8000, 0},
		{"Copilot", "prompt token count of 9000 exceeds the limit of 8000", 8000, 9000},
		{"vLLM", maximum + "your prompt contains at least 8001 input tokens.", 8000, 0},
		{"vLLM in characters", maximum + "your prompt contains 90000 characters (more than 64000 characters, which is the upper bound for 8000 input tokens).", 8000, 0},
		{"older vLLM", maximum + "you requested 500 output tokens and your prompt contains 9000 input tokens.", 8000, 9000},
		{"llama.cpp", "request (9000 tokens) exceeds the available context size (8000 tokens), try increasing it", 8000, 9000},
		{"Ollama", "the prompt is longer than the context length currently available to the model", 0, 0},
		{"Bedrock", "Input is too long for requested model.", 0, 0},
		{"xAI", "This model's maximum prompt length is 8000 but the request contains 9000 tokens.", 8000, 0},
		{"Mistral", "Prompt contains 9000 tokens, too large for model with 8000 maximum context length", 8000, 0},
		{"Groq", "Please reduce the length of the messages or completion.", 0, 0},
		{"Kimi", "Your request exceeded model token limit: 8000", 8000, 0},
		{"MiniMax", "invalid params, context window exceeds limit", 0, 0},
		{"LM Studio", "The number of tokens to keep from the initial prompt is greater than the context length", 0, 0},
		{"a relay", "Input length (9000) exceeds model's maximum context length (8000).", 8000, 0},
		{"a relay that words the code", "Context length exceeded", 0, 0},
		{"z.ai", "Prompt exceeds max length", 0, 0},
		{"z.ai, briefly", "Prompt too long", 0, 0},
		{"Qwen", "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]", 30_720, 0},
		{"Together", "The input (9500 tokens) is longer than the model's context length (8000 tokens).", 8000, 9500},
		{"OpenRouter's upstream", "Input length 9500 exceeds the maximum allowed input length of 8000 tokens.", 8000, 9500},
		{"Ollama, with shifting off", "prompt too long; exceeded max context length by 1500 tokens", 0, 0},
		{"tokens a minute", "Request too large for m in organization o on tokens per min (TPM): Limit 8000, Requested 9500.", 0, 0},
	} {
		escaped := strings.ReplaceAll(saying(tc.message), ">", `\u003e`)
		for wrapping, body := range map[string]string{
			"object":     escaped,
			"array":      "[" + escaped + "]",
			"string":     `{"error":` + strconv.Quote(tc.message) + `}`,
			"relayed":    `{"error":{"message":"Provider returned error","metadata":{"raw":` + strconv.Quote(escaped) + `}}}`,
			"plain text": tc.message,
		} {
			for _, status := range []int{200, 400, 413, 429, 500} {
				e := Classify(status, nil, []byte(body))
				if e.Err.Code != diag.ContextOverflow || e.Limit != tc.limit || e.Counted != tc.counted || !e.Permanent {
					t.Errorf("%s, %s, HTTP %d: %v, %+v", tc.name, wrapping, status, e, *e)
				}
			}
		}
	}
}

func TestClassify(t *testing.T) {
	for _, tc := range []struct {
		status    int
		body      string
		code      diag.Code
		permanent bool
	}{
		{400, `{"error":{"code":"context_length_exceeded"}}`, diag.ContextOverflow, true},
		{400, `{"error":{"code":"model_max_prompt_tokens_exceeded"}}`, diag.ContextOverflow, true},
		{422, `{"detail":[{"msg":"Field required","input":{"message":"prompt is too long"}}]}`, diag.RequestRejected, true},
		{404, saying("prompt is too long"), diag.ModelNotFound, true},
		{404, saying("Item with id 'rs_1' not found."), diag.RequestRejected, true},
		{413, `<html>Too big</html>`, diag.BodyTooLarge, true},
		{200, `{"type":"error","error":{"type":"request_too_large"}}`, diag.BodyTooLarge, true},
		{400, saying("Request payload size exceeds the limit: 20971520 bytes."), diag.BodyTooLarge, true},
		{400, `{"error":{"code":"string_above_max_length","message":"Expected a string with maximum length 10485760, but"}}`, diag.BodyTooLarge, true},
		{400, `{"error":{"code":"string_above_max_length","message":"Expected a string with maximum length 64, but"}}`, diag.RequestRejected, true},
		{429, saying("Rate limit reached for m on tokens per min (TPM): Limit 8000, Used 7000, Requested 2000."), diag.RateLimited, false},
		{429, `{"error":{"code":"insufficient_quota"}}`, diag.QuotaExceeded, true},
		{400, saying("Your credit balance is too low to access the API."), diag.QuotaExceeded, true},
		{402, ``, diag.QuotaExceeded, true},
		{401, ``, diag.AuthFailed, true},
		{403, ``, diag.AuthFailed, true},
		{408, ``, diag.ProviderTimeout, false},
		{529, ``, diag.ProviderUnavailable, false},
		{500, saying("[json.exception.parse_error.101] invalid string: surrogate"), diag.RequestRejected, true},
		{400, `{"error":{"code":"content_filter"}}`, diag.SummaryRefused, true},
		{401, saying("input item ID does not belong to this connection"), diag.ReplayScopeMismatch, true},
		{400, saying("The block is bound to a different conversation"), diag.ReplayScopeMismatch, true},
		{400, `{"error":{"code":"invalid_encrypted_content"}}`, diag.ReplayScopeMismatch, true},
		{200, `{"type":"error","error":{"type":"overloaded_error"}}`, diag.ProviderUnavailable, false},
		{200, `{"type":"error","error":{"type":"rate_limit_error"}}`, diag.RateLimited, false},
		{200, `{"error":{"code":402}}`, diag.QuotaExceeded, true},
		{200, `{"error":{"type":"invalid_request_error"}}`, diag.RequestRejected, true},
	} {
		if e := Classify(tc.status, nil, []byte(tc.body)); e.Err.Code != tc.code || e.Permanent != tc.permanent {
			t.Errorf("HTTP %d %s: %v, permanent %t", tc.status, tc.body, e, e.Permanent)
		}
	}

	e := Classify(400, nil, []byte(`{"error":{"type":"exceed_context_size_error","n_prompt_tokens":90,"n_ctx":80}}`))
	if e.Limit != 80 || e.Counted != 90 {
		t.Errorf("llama.cpp's fields gave %+v", *e)
	}
	if e := Classify(503, http.Header{"X-Should-Retry": {"false"}}, nil); !e.Permanent {
		t.Error("advice not to retry was ignored")
	}
	if e := Classify(400, http.Header{"X-Should-Retry": {"true"}}, nil); e.Permanent || e.Err.Code != diag.ProviderUnavailable {
		t.Errorf("advice to retry gave %v", e)
	}
}

func TestAdvisedWait(t *testing.T) {
	for _, tc := range []struct {
		header http.Header
		body   string
		want   time.Duration
	}{
		{http.Header{"Retry-After": {"2"}}, "", 2 * time.Second},
		{http.Header{"Retry-After": {"0.5"}}, "", 500 * time.Millisecond},
		{http.Header{"Retry-After": {"2"}, "Retry-After-Ms": {"1250"}}, "", 1250 * time.Millisecond},
		{http.Header{"Retry-After": {"Mon, 02 Jan 2006 15:04:35 GMT"}, "Date": {"Mon, 02 Jan 2006 15:04:05 GMT"}}, "", 30 * time.Second},
		{http.Header{"Retry-After": {"Mon, 02 Jan 2006 15:04:35 GMT"}}, "", 0},
		{http.Header{"Retry-After": {"soon"}}, "", 0},
		{nil, `[{"error":{"details":[{"retryDelay":"45.8s"}]}}]`, 45800 * time.Millisecond},
		{nil, saying("Please try again in 1m2.5s. Visit"), 62500 * time.Millisecond},
	} {
		if got := Classify(429, tc.header, []byte(tc.body)).RetryAfter; got != tc.want {
			t.Errorf("%v %s: %v, want %v", tc.header, tc.body, got, tc.want)
		}
	}
}

func TestErrorTextHoldsNoBody(t *testing.T) {
	body := `{"error":{"message":"hunter2","code":"hunter2","type":"hunter2","param":"max_tokens"}}`
	e := Classify(400, nil, []byte(body))
	text := fmt.Sprintf("%+v %s", errors.Wrap(e, "calling"), e.Err.Hint)
	if strings.Contains(text, "hunter2") || !strings.Contains(text, "about max_tokens") {
		t.Errorf("the error reads %s", text)
	}
	if refusal := (*Refusal)(nil); !errors.As(e, &refusal) || string(refusal.Body) != body {
		t.Error("the body cannot be reached on purpose either")
	}
}

func FuzzClassify(f *testing.F) {
	f.Add(400, []byte(saying("prompt is too long: 9 tokens > 8 maximum")))
	f.Add(200, []byte(`[{"error":{"code":429,"details":[{"retryDelay":"1s"}]}}]`))
	f.Fuzz(func(t *testing.T, status int, body []byte) {
		if e := Classify(status, nil, body); !e.Err.Code.Known() || min(e.Limit, e.Counted, int(e.RetryAfter)) < 0 {
			t.Errorf("%v, %+v", e, *e)
		}
	})
}

func TestASpendCapIsNoLimitOnRate(t *testing.T) {
	body := `{"type":"error","error":{"type":"rate_limit_error","message":"No more.","details":{"error_code":"enforced_spend_limit_reached"}}}`
	if e := Classify(429, nil, []byte(body)); e.Err.Code != diag.QuotaExceeded || !e.Permanent {
		t.Errorf("%v, %+v", e, *e)
	}
}

func TestARefusalsBodyNamesTheAllowance(t *testing.T) {
	for body, want := range map[string]txn.Allowance{
		saying("Rate limit reached for m on tokens per min (TPM): Limit 30000, Used 25000, Requested 9000."): {Tokens: txn.Bucket{Limit: 30_000, Remaining: 5000}, CountsCap: true},
		`[{"error":{"details":[{"violations":[{"quotaId":"GenerateRequestsPerDayPerProjectPerModel","quotaValue":"20"},` +
			`{"quotaId":"GenerateContentInputTokensPerModelPerMinute-FreeTier","quotaValue":"250000"}]}]}}]`: {Tokens: txn.Bucket{Limit: 250_000}},
		saying("Slow down."): {},
	} {
		if got := Classify(429, nil, []byte(body)).Allowance; got != want {
			t.Errorf("%s: %+v", body, got)
		}
	}
}
