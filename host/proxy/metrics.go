package proxy

import (
	"cmp"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/compactx/compactx/diag"
)

// The kinds of request.
const (
	kindChat       = "chat"
	kindCompaction = "compaction"
	kindOther      = "other"
	kindRefused    = "refused"
)

// metrics are one proxy's. No label's value comes from a client.
type metrics struct {
	http.Handler

	requests, takeovers     *prometheus.CounterVec
	seconds                 *prometheus.HistogramVec
	calls, reused, pressure prometheus.Counter
}

func newMetrics(admitted slots) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(prometheus.WrapRegistererWithPrefix("compactx_proxy_", registry))
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "takeovers_active", Help: "Takeovers that are running or waiting."},
		func() float64 { return float64(len(admitted)) })
	return &metrics{
		Handler:   promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests:  with.NewCounterVec(prometheus.CounterOpts{Name: "requests_total", Help: "Requests, by kind."}, []string{"kind"}),
		takeovers: with.NewCounterVec(prometheus.CounterOpts{Name: "takeovers_total", Help: "Compactions taken over."}, []string{"agent", "reason"}),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "takeover_seconds", Help: "How long takeovers took, by outcome: ok, or a diagnostic's code.",
			Buckets: prometheus.ExponentialBuckets(1, 2, 12),
		}, []string{"outcome"}),
		calls:    with.NewCounter(prometheus.CounterOpts{Name: "calls_total", Help: "Calls charged to takeovers."}),
		reused:   with.NewCounter(prometheus.CounterOpts{Name: "summaries_reused_total", Help: "Summaries that an earlier takeover had paid for."}),
		pressure: with.NewCounter(prometheus.CounterOpts{Name: "pressure_total", Help: "Times that a conversation passed the threshold."}),
	}
}

func (m *metrics) finished(code diag.Code, took time.Duration) {
	m.seconds.WithLabelValues(cmp.Or(string(code), "ok")).Observe(took.Seconds())
}
