package host_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/txn"
)

func endsWith(h history.History, m history.Message) bool {
	return reflect.DeepEqual(h.Messages[len(h.Messages)-1], m)
}

func TestAQuestionIsKeptWheneverTheRequestCanFit(t *testing.T) {
	for _, c := range []struct {
		before, asked int
		policy        host.Policy
		compacted     bool
	}{
		{30_000, 80_000, host.Policy{}, true},
		{30_000, 95_000, host.Policy{}, true},
		{100_000, 115_000, host.Policy{}, true},
		{3000, 123_000, host.Policy{}, false}, // no checkpoint would leave more room
		{30_000, 80_000, host.Policy{Threshold: 0.5}, true},
		{30_000, 80_000, host.Policy{Prepare: true, Retention: 0.01}, true},
	} {
		t.Run(fmt.Sprint(c.before, "+", c.asked), func(t *testing.T) {
			c.policy.Window = 128_000
			r, asked := newRig(t, host.Config{Policy: c.policy}, c.before), history.Say(history.User, words(c.asked))
			r.model.window = 128_000
			r.source.Append(asked)
			request := r.before()
			wantCode(t, request.Failure, "")
			if !endsWith(request.History, asked) || request.Unseen != 0 || request.Tokens > 128_000 || r.compacted() != c.compacted {
				t.Errorf("%d tokens in %d messages, %d of them summarised unread", request.Tokens, len(request.History.Messages), request.Unseen)
			}
		})
	}
}

func TestAQuestionThatWasKeptIsSummarisedOnceItIsAnswered(t *testing.T) {
	r := newRig(t, host.Config{}, 3000)
	r.source.Append(history.Say(history.User, words(8800)))
	if request := r.before(); request.Tokens <= trigger || !r.compacted() {
		t.Fatalf("%d tokens: %v", request.Tokens, request.Failure)
	}
	r.source.Append(history.Say(history.Assistant, "Yes."), history.Say(history.User, "Thanks."))
	if request := r.before(); request.Tokens > trigger || request.Unseen != 0 {
		t.Errorf("%d tokens, %d unseen: %v", request.Tokens, request.Unseen, request.Failure)
	}
}

func TestAQuestionThatCannotFitIsRefusedUntilAnotherIsAsked(t *testing.T) {
	r := newRig(t, host.Config{}, 3000)
	r.source.Append(history.Say(history.User, words(window)))
	for range 2 {
		_, err := r.BeforeRequest(t.Context())
		wantCode(t, err, diag.QuestionTooLarge)
	}
	wantCode(t, r.AfterError(t.Context(), diag.ContextOverflow), diag.QuestionTooLarge)
	r.wantCalls(0)
	r.wantNotice(new(host.Board), host.Failed)

	shorter := history.Say(history.User, "Just tell me what it is about.")
	r.source.Append(shorter)
	if request := r.before(); !endsWith(request.History, shorter) || request.Unseen != 1 {
		t.Errorf("%d messages, %d unseen: %v", len(request.History.Messages), request.Unseen, request.Failure)
	}
}

func TestAQuestionOutlastsARefusal(t *testing.T) {
	r, asked := newRig(t, host.Config{Policy: host.Policy{Window: 200_000}}, 30_000), history.Say(history.User, words(85_000))
	r.source.Append(asked)
	r.before()
	check(r.AfterError(t.Context(), diag.ContextOverflow))
	if !endsWith(r.before().History, asked) {
		t.Error("it was summarised")
	}
}

func TestAResultThatCannotFitIsSummarisedAndReportedOnce(t *testing.T) {
	r := newRig(t, host.Config{}, 3000)
	r.source.Append(toolExchange(words(2 * window))...)
	if first, second := r.before(), r.before(); first.Unseen != 2 || second.Unseen != 0 {
		t.Errorf("%d unseen, and then %d", first.Unseen, second.Unseen)
	}
}

func TestAMessageThatWouldBeLostIsRefusedByName(t *testing.T) {
	said := must(openai.Format.Decode([]byte(`{"role":"user","content":"Hello."}`)))
	silent := must(openai.Format.Decode([]byte(`{"role":"assistant","content":""}`)))
	for name, c := range map[string]struct {
		h    history.History
		want diag.Code
	}{
		"no parts":  {history.History{Format: openai.Format, Messages: []history.Message{{Role: history.User, Raw: said.Raw}}}, diag.MessageIncomplete},
		"no format": {history.History{Messages: []history.Message{said}}, diag.MessageIncomplete},
		"silent":    {history.History{Format: openai.Format, Messages: []history.Message{said, silent}}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, host.Config{}, 0)
			r.source.Set(c.h)
			_, err := r.BeforeRequest(t.Context())
			wantCode(t, err, c.want)
			_, err = must(txn.New(r.journal, r.model)).Compact(t.Context(), r.source, txn.Options{})
			wantCode(t, err, c.want)
		})
	}
}

func TestAMessageSurvivesJSON(t *testing.T) {
	m := must(openai.Format.Decode([]byte(`{"role": "user", "content": [{"type":"text","text":"<a>"}, {"type":"image_url","image_url":{"url":"data:image/png;base64,AAAA"}}]}`)))
	var back history.Message
	if check(json.Unmarshal(must(json.Marshal(m)), &back)); !reflect.DeepEqual(back, m) {
		t.Errorf("%+v came back as %+v", m, back)
	}
}
