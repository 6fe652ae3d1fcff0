// Package telemetry reports transactions as OpenTelemetry spans and metrics.
// It uses only the API: the host chooses the SDK and its exporters.
//
// No attribute holds history text or an error's words. A span has the source's
// ID, and a metric has only values of which there are few.
package telemetry

import (
	"cmp"
	"context"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/host/internal/task"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

const scope = "github.com/compactx/compactx/host/telemetry"

// The keys that OpenTelemetry's conventions define.
const (
	errorType    attribute.Key = "error.type"
	requestModel attribute.Key = "gen_ai.request.model"
	tokenType    attribute.Key = "gen_ai.token.type"
	inputTokens  attribute.Key = "gen_ai.usage.input_tokens"
	outputTokens attribute.Key = "gen_ai.usage.output_tokens"
)

type instruments struct {
	tracer                trace.Tracer
	duration, callSeconds metric.Float64Histogram
	spent, saved          metric.Int64Counter
}

// Middleware returns a value for the Middleware of a host, a subagent compactor or
// a proxy. It also wraps the Compact method of a bare engine.
func Middleware(tracers trace.TracerProvider, meters metric.MeterProvider) (func(txn.CompactFunc) txn.CompactFunc, error) {
	in, meter := instruments{tracer: tracers.Tracer(scope)}, meters.Meter(scope)
	seconds := metric.WithExplicitBucketBoundaries(0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 40, 80, 160, 320)
	var errs [4]error
	in.duration, errs[0] = meter.Float64Histogram("compactx.compaction.duration", seconds,
		metric.WithUnit("s"), metric.WithDescription("How long a compaction took."))
	in.callSeconds, errs[1] = meter.Float64Histogram("compactx.call.duration", seconds,
		metric.WithUnit("s"), metric.WithDescription("How long a call to a summariser took."))
	in.spent, errs[2] = meter.Int64Counter("compactx.call.tokens",
		metric.WithUnit("{token}"), metric.WithDescription("Tokens that summarisers reported."))
	in.saved, errs[3] = meter.Int64Counter("compactx.tokens.saved",
		metric.WithUnit("{token}"), metric.WithDescription("Estimated tokens that commits took out of histories."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, diag.Wrap(err, diag.InvalidOption, "the meter refused an instrument")
	}
	return func(next txn.CompactFunc) txn.CompactFunc {
		return func(ctx context.Context, src txn.Source, opts txn.Options) (txn.Result, error) {
			return in.compact(ctx, src, opts, next)
		}
	}, nil
}

func (in instruments) compact(ctx context.Context, src txn.Source, opts txn.Options, next txn.CompactFunc) (txn.Result, error) {
	start := time.Now()
	ctx, span := in.tracer.Start(ctx, "compactx.compact", trace.WithAttributes(attribute.String("compactx.source", src.ID())))
	defer span.End()
	opts.Observer = task.Both(func(e txn.Event) {
		if e.Event == fsm.Settle {
			in.call(ctx, e.Time, *e.Call)
		} else if e.Event != fsm.Dispatch {
			span.AddEvent(string(e.Event))
		}
	}, opts.Observer)

	result, err := next(ctx, src, opts)
	shared := append(judge(span, diag.CodeOf(err)),
		attribute.String("compactx.state", cmp.Or(string(result.State), "nothing-to-do")), attribute.Bool("compactx.preview", result.Preview))
	span.SetAttributes(shared...)
	span.SetAttributes(attribute.Int("compactx.calls", result.Calls), attribute.Int("compactx.reused", result.Reused),
		attribute.Int("compactx.tokens.before", result.TokensBefore), attribute.Int("compactx.tokens.after", result.TokensAfter))
	if result.ID != uuid.Nil {
		span.SetAttributes(attribute.Stringer("compactx.transaction", result.ID))
	}
	in.duration.Record(ctx, time.Since(start).Seconds(), metric.WithAttributes(shared...))
	if result.Committed() && !result.Preview {
		in.saved.Add(ctx, int64(result.TokensBefore-result.TokensAfter))
	}
	return result, err
}

// call reports a call once it has settled, from what the journal says of it.
func (in instruments) call(ctx context.Context, end time.Time, call marker.Call) {
	took := time.Duration(call.Millis) * time.Millisecond
	_, span := in.tracer.Start(ctx, "compactx.call", trace.WithTimestamp(end.Add(-took)), trace.WithSpanKind(trace.SpanKindClient))
	defer span.End(trace.WithTimestamp(end))
	model := requestModel.String(call.Model)
	shared := append(judge(span, call.Code), model, attribute.String("compactx.purpose", string(call.Purpose)))
	span.SetAttributes(shared...)
	in.callSeconds.Record(ctx, took.Seconds(), metric.WithAttributes(shared...))
	if usage := call.Usage; usage != nil {
		span.SetAttributes(inputTokens.Int(usage.Input), outputTokens.Int(usage.Output))
		in.spent.Add(ctx, int64(usage.Input), metric.WithAttributes(model, tokenType.String("input")))
		in.spent.Add(ctx, int64(usage.Output), metric.WithAttributes(model, tokenType.String("output")))
	}
}

// judge marks a span as failed if there is a code, and returns the attribute that names it.
func judge(span trace.Span, code diag.Code) []attribute.KeyValue {
	if code == "" {
		return nil
	}
	span.SetStatus(codes.Error, code.Entry().Message)
	return []attribute.KeyValue{errorType.String(string(code))}
}
