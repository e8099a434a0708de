// Package metrics is what a replica tells Prometheus.
//
// A label's value is only ever an assistant's id, a method or a reason: never a
// person, and never anything that a client typed.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Metrics are one replica's.
type Metrics struct {
	registry *prometheus.Registry
	factory  promauto.Factory

	calls, questions, tokens, cost, overruns, estimates *prometheus.CounterVec
	firstText                                           *prometheus.HistogramVec
	lapsed                                              prometheus.Counter
	unknownClaims, alerts, fallbacks, reloads           *prometheus.CounterVec
}

// New returns metrics that start at zero.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: "stipend", Name: name, Help: help}, labels)
	}
	unknownClaims := counter("unknown_claims_total", "New tokens whose plan or group claim names none that exists.", "claim")
	unknownClaims.WithLabelValues("plan")
	unknownClaims.WithLabelValues("group")
	alerts := counter("alert_attempts_total", "Attempts to deliver an alert to the webhook, by how they ended.", "outcome")
	for _, outcome := range []string{"delivered", "failed", "given_up"} {
		alerts.WithLabelValues(outcome)
	}
	reloads := counter("reloads_total", "Reloads of the settings, by whether they were taken or refused.", "outcome")
	reloads.WithLabelValues("taken")
	reloads.WithLabelValues("refused")
	return &Metrics{
		reloads:       reloads,
		fallbacks:     counter("fallbacks_total", "Questions for an assistant that went to one of its fallbacks.", "assistant", "fallback"),
		alerts:        alerts,
		unknownClaims: unknownClaims,
		registry:      registry,
		factory:       factory,
		calls:         counter("calls_total", "Calls by method, and by OK or the reason or code that they ended with.", "method", "outcome"),
		questions:     counter("questions_total", "Questions by assistant, and by OK or the reason that they ended with.", "assistant", "outcome"),
		tokens:        counter("tokens_total", "Tokens counted. Cached and cache_write are parts of input, and reasoning of output.", "assistant", "kind"),
		cost:          counter("cost_micros_total", "Cost counted, in millionths of the instance's currency.", "assistant"),
		overruns:      counter("overruns_total", "Questions that took more than was held for them.", "assistant"),
		estimates:     counter("estimates_total", "Questions counted by estimate, since their provider gave no count.", "assistant"),
		lapsed:        counter("lapsed_holds_total", "Questions counted by estimate, since their replica fell silent.").WithLabelValues(),
		firstText: factory.NewHistogramVec(prometheus.HistogramOpts{
			Namespace: "stipend", Name: "first_text_seconds", Help: "Time from a question to the first text of its answer.",
			Buckets: []float64{0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120},
		}, []string{"assistant"}),
	}
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Gauge adds a gauge that is read when it is scraped.
func (m *Metrics) Gauge(name, help string, read func() float64) {
	m.factory.NewGaugeFunc(prometheus.GaugeOpts{Namespace: "stipend", Name: name, Help: help}, read)
}

// AssistantGauge adds a gauge for each assistant, whose values are read by id when it is scraped.
func (m *Metrics) AssistantGauge(name, help string, read func() map[string]float64) {
	desc := prometheus.NewDesc("stipend_"+name, help, []string{"assistant"}, nil)
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for id, value := range read() {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, id)
		}
	}))
}

// Fallback counts a question that went to a fallback.
func (m *Metrics) Fallback(assistant, fallback string) {
	m.fallbacks.WithLabelValues(assistant, fallback).Inc()
}

// Reload counts a reload.
func (m *Metrics) Reload(outcome string) { m.reloads.WithLabelValues(outcome).Inc() }

// Call counts a call that has ended.
func (m *Metrics) Call(method, outcome string) { m.calls.WithLabelValues(method, outcome).Inc() }

// Lapsed counts holds that lapsed.
func (m *Metrics) Lapsed(holds int) { m.lapsed.Add(float64(holds)) }

// UnknownClaims counts a token's claims that name nothing, each "plan" or "group".
func (m *Metrics) UnknownClaims(claims []string) {
	for _, claim := range claims {
		m.unknownClaims.WithLabelValues(claim).Inc()
	}
}

// Alert counts an attempt to deliver an alert.
func (m *Metrics) Alert(outcome string) { m.alerts.WithLabelValues(outcome).Inc() }

// Question counts a question that has ended. The assistant is empty where none that is configured was named.
func (m *Metrics) Question(assistant, outcome string) {
	m.questions.WithLabelValues(assistant, outcome).Inc()
}

// Assistant is one assistant's metrics.
type Assistant struct {
	input, output, cached, cacheWrite, reasoning prometheus.Counter
	cost, overruns, estimates                    prometheus.Counter
	firstText                                    prometheus.Observer
}

// Assistant returns an assistant's metrics, which show as zero from now on.
func (m *Metrics) Assistant(id string) *Assistant {
	m.questions.WithLabelValues(id, "OK")
	tokens := func(kind string) prometheus.Counter { return m.tokens.WithLabelValues(id, kind) }
	return &Assistant{
		input: tokens("input"), output: tokens("output"), cached: tokens("cached"), cacheWrite: tokens("cache_write"), reasoning: tokens("reasoning"),
		cost: m.cost.WithLabelValues(id), overruns: m.overruns.WithLabelValues(id), estimates: m.estimates.WithLabelValues(id),
		firstText: m.firstText.WithLabelValues(id),
	}
}

// FirstText notes how long an answer took to begin.
func (a *Assistant) FirstText(wait time.Duration) { a.firstText.Observe(wait.Seconds()) }

// Settlement is what a question used. A nil count was not reported.
type Settlement struct {
	Input, Output, CostMicros     int64
	Cached, CacheWrite, Reasoning *int64
	Estimated, Overrun            bool
}

// Settled counts a settlement.
func (a *Assistant) Settled(u Settlement) {
	add := func(to prometheus.Counter, n *int64) {
		if n != nil {
			to.Add(float64(*n))
		}
	}
	add(a.input, &u.Input)
	add(a.output, &u.Output)
	add(a.cached, u.Cached)
	add(a.cacheWrite, u.CacheWrite)
	add(a.reasoning, u.Reasoning)
	add(a.cost, &u.CostMicros)
	if u.Overrun {
		a.overruns.Inc()
	}
	if u.Estimated {
		a.estimates.Inc()
	}
}
