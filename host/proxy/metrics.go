package proxy

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/compactx/compactx/diag"
)

// A kind is a class of request, as the option that labels a count of it.
type kind []metric.AddOption

func newKind(name string) kind {
	return kind{metric.WithAttributeSet(attribute.NewSet(attribute.String("kind", name)))}
}

var (
	kindChat       = newKind("chat")
	kindCompaction = newKind("compaction")
	kindOther      = newKind("other")
	kindRefused    = newKind("refused")
)

// metrics are one proxy's. They are OpenTelemetry instruments, as the engine's
// are, and are served in Prometheus's format. No label's value comes from a client.
type metrics struct {
	http.Handler

	requests, takeovers     metric.Int64Counter
	calls, reused, pressure metric.Int64Counter
	seconds                 metric.Float64Histogram
}

func newMetrics(ctx context.Context, admitted slots, memory *budget) (*metrics, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithNamespace("compactx_proxy"),
		exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, diag.Wrap(err, diag.Internal, "the metrics cannot be exported")
	}
	meter := sdk.NewMeterProvider(sdk.WithReader(reader)).Meter("github.com/compactx/compactx/host/proxy")

	var errs []error
	counter := func(name, help string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithDescription(help))
		errs = append(errs, err)
		return c
	}
	m := &metrics{
		Handler:   promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests:  counter("requests", "Requests, by kind."),
		takeovers: counter("takeovers", "Compactions taken over."),
		calls:     counter("calls", "Calls charged to takeovers."),
		reused:    counter("summaries_reused", "Summaries that an earlier takeover had paid for."),
		pressure:  counter("pressure", "Times that a conversation passed the threshold."),
	}
	m.seconds, err = meter.Float64Histogram("takeover", metric.WithUnit("s"),
		metric.WithDescription("How long takeovers took, by outcome: ok, or a diagnostic's code."),
		metric.WithExplicitBucketBoundaries(prometheus.ExponentialBuckets(1, 2, 12)...))
	gauge := func(name, help string, read func() int64) {
		_, err := meter.Int64ObservableGauge(name, metric.WithDescription(help), metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			o.Observe(read())
			return nil
		}))
		errs = append(errs, err)
	}
	gauge("takeovers_active", "Takeovers that are running or waiting.", func() int64 { return int64(len(admitted)) })
	gauge("memory_claimed_bytes", "The part of the budget of memory that requests hold.", memory.used.Load)
	if err := errors.Join(append(errs, err)...); err != nil {
		return nil, diag.Wrap(err, diag.Internal, "the meter refused an instrument")
	}
	for _, unlabelled := range []metric.Int64Counter{m.calls, m.reused, m.pressure} {
		unlabelled.Add(ctx, 0) // or it would be missing from the page until its first event
	}
	return m, nil
}

func (m *metrics) requested(ctx context.Context, k kind) { m.requests.Add(ctx, 1, k...) }

func (m *metrics) tookOver(ctx context.Context, from agent, reason string) {
	m.takeovers.Add(ctx, 1, metric.WithAttributes(attribute.String("agent", string(from)), attribute.String("reason", reason)))
}

func (m *metrics) finished(ctx context.Context, code diag.Code, took time.Duration) {
	m.seconds.Record(ctx, took.Seconds(), metric.WithAttributes(attribute.String("outcome", cmp.Or(string(code), "ok"))))
}
