// Package telemetrytest tests package telemetry on the OpenTelemetry SDK, which
// the main module does not depend on.
package telemetrytest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/host/telemetry"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type summarizer struct{ err error }

func (summarizer) Route() txn.Route {
	return txn.Route{Model: "fake", Limits: guard.Limits{Window: 16_000}}
}

func (s summarizer) Summarize(_ context.Context, req txn.Request) (txn.Reply, error) {
	if s.err != nil {
		return txn.Reply{}, s.err
	}
	return txn.Reply{Text: "A secret summary. " + mockprovider.Gist(req.Summaries, req.Messages), Finish: marker.FinishStop, Usage: &marker.Usage{Input: 5000, Output: 7}}, nil
}

func newAgent(spans *tracetest.SpanRecorder, reader metric.Reader) host.Agent {
	h := must(host.New(host.Config{
		Journal: new(store.Memory), Summarizer: summarizer{},
		Middleware: must(telemetry.Middleware(
			sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), metric.NewMeterProvider(metric.WithReader(reader)))),
	}))
	return h.Agent(txn.NewSlice("chat", history.History{Messages: []history.Message{history.Say(history.Assistant, strings.Repeat(" secret", 4500))}}))
}

func Example() {
	spans := tracetest.NewSpanRecorder()
	must(newAgent(spans, metric.NewManualReader()).Compact(context.Background(), host.Demand{}))
	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// compactx.call
	// compactx.compact
}

func TestSpansAndMetricsTellWhatHappenedAndNoText(t *testing.T) {
	recorder, reader := tracetest.NewSpanRecorder(), metric.NewManualReader()
	agent := newAgent(recorder, reader)
	failing := agent
	failing.Summarizer = summarizer{errors.New("a secret error")}
	if _, err := failing.Compact(t.Context(), host.Demand{}); err == nil {
		t.Fatal("it did not fail")
	}
	result := must(agent.Compact(t.Context(), host.Demand{}))

	spans := tracetest.SpanStubsFromReadOnlySpans(recorder.Ended())
	if len(spans) != 4 {
		t.Fatalf("%d spans", len(spans))
	}
	for i, want := range []string{"summarizer-failed", result.ID.String()} {
		call, compaction := spans[2*i], spans[2*i+1]
		failed := i == 0
		if call.Parent.SpanID() != compaction.SpanContext.SpanID() || (call.Status.Code == codes.Error) != failed ||
			(compaction.Status.Code == codes.Error) != failed || !strings.Contains(fmt.Sprint(compaction.Attributes), want) {
			t.Errorf("the spans are %+v and %+v", call, compaction)
		}
	}

	var collected metricdata.ResourceMetrics
	must(0, reader.Collect(t.Context(), &collected))
	got := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				got[m.Name] += point.Value
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				got[m.Name] += int64(point.Count)
			}
		}
	}
	want := map[string]int64{"compactx.compaction.duration": 2, "compactx.call.duration": 2,
		"compactx.call.tokens": 5007, "compactx.tokens.saved": int64(result.TokensBefore - result.TokensAfter)}
	if !maps.Equal(got, want) {
		t.Errorf("the metrics are %v, want %v", got, want)
	}
	if all := fmt.Sprint(spans, collected); strings.Contains(all, "secret") {
		t.Error(all)
	}
}
