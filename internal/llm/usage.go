package llm

import (
	"math"
	"strconv"

	"github.com/stipend/stipend/internal/llm/rawjson"
)

// maxCount is the largest plausible count of tokens.
const maxCount = 1 << 31

// Count is a number of tokens. The zero value was not reported.
type Count struct {
	N     int64
	Known bool
}

// CountOf reads a count. It may be quoted, and a fraction is rounded up. One that
// is negative or absurd was not reported.
func CountOf(v rawjson.Value) Count {
	if v.IsString() {
		v = v.Word()
	}
	if n, ok := v.Int(); ok && n <= maxCount {
		return Count{n, true}
	}
	if len(v) > 0 && '0' <= v[0] && v[0] <= '9' {
		if n, err := strconv.ParseFloat(string(v), 64); err == nil && n <= maxCount {
			return Count{int64(math.Ceil(n)), true}
		}
	}
	return Count{}
}

// Or returns c if it is known, and else other.
func (c Count) Or(other Count) Count {
	if c.Known {
		return c
	}
	return other
}

// higher returns the higher of those that are known.
func (c Count) higher(other Count) Count {
	if other.N > c.N {
		return other
	}
	return c.Or(other)
}

// Plus adds what is known of other to c. An unknown c stays unknown.
func (c Count) Plus(other Count) Count {
	if !c.Known || c.N+other.N > maxCount {
		return Count{}
	}
	return Count{c.N + other.N, true}
}

// upTo returns the count, capped at limit, or nil where it is unknown.
func (c Count) upTo(limit int64) *int64 {
	if !c.Known {
		return nil
	}
	return new(min(c.N, limit))
}

// Report is a provider's counts so far, with the meanings of Usage.
type Report struct {
	Input, Output, Cached, CacheWrite, Reasoning, Total Count
	Audio, Seconds                                      Count
	BilledMicros                                        int64
}

// Report overwrites earlier counts with those that r has; reports are never summed.
// It covers the output so far, so a decoder calls it after an event's content.
func (acc *Accumulator) Report(r Report) {
	m := &acc.meter
	m.BilledMicros = max(m.BilledMicros, r.BilledMicros)
	if r.Input.N+r.Output.N+r.Total.N == 0 && m.Input.N+m.Output.N+m.Total.N > 0 {
		return // zeros after counts are a proxy's empty fields
	}
	if r.Input.N > 0 || !m.Input.Known {
		m.Input = r.Input
	}
	if r.Output.N > 0 || r.Output.Known && m.Output.N <= 1 { // 1 is a placeholder
		m.Output, m.covered, m.afterStop = r.Output, m.written, acc.mayEnd
	}
	m.Cached = r.Cached.Or(m.Cached)
	m.CacheWrite = r.CacheWrite.Or(m.CacheWrite)
	m.Reasoning = r.Reasoning.Or(m.Reasoning)
	m.Total = r.Total.Or(m.Total)
	m.Audio, m.Seconds = r.Audio.Or(m.Audio), r.Seconds.Or(m.Seconds)
}

// Billed records a cost that the provider reported apart from its counts.
func (acc *Accumulator) Billed(micros int64) {
	acc.meter.BilledMicros = max(acc.meter.BilledMicros, micros)
}

// fullyReported reports whether the counts cover all output so far. Before the
// stop, a count of 0 or 1 is a placeholder.
func (m *meter) fullyReported() bool {
	if m.Input.N == 0 || m.covered != m.written {
		return false
	}
	if m.afterStop {
		return m.Output.N > 0 || m.written == 0
	}
	return m.Output.N > 1 && m.written > 0
}

// ending is how a call ended, for the purpose of counting.
type ending int

const (
	// answered is a stream that reached its end.
	answered ending = iota
	// cutOff is a request that was sent and then met a timeout, a reset or a limit.
	cutOff
	// declined is a request that was never sent, or that the provider ended with an error.
	declined
)

// meter holds what an answer's usage is computed from.
type meter struct {
	Report
	// written is the output received, and covered is how much of it the last
	// report included.
	written, covered weight
	// atStop is the output that had come with the first reason to stop.
	atStop weight
	// afterStop says that the output count came with the reason to stop, or after it.
	afterStop bool
	// estimatedInput and ceiling are the question's.
	estimatedInput, ceiling int64
	// timed is the measured seconds of a question that is priced by them, or 0.
	timed int64
}

// Began reports whether any output came, visible or not.
func (acc *Accumulator) Began() bool {
	return acc.meter.written > 0 || len(acc.pieces) > 0 || acc.vectors.count > 0
}

// isEmpty reports whether nothing came that shows a model at work.
func (acc *Accumulator) isEmpty() bool {
	return acc.fault == nil && !acc.Began() && acc.meter.Report == Report{} && acc.evidence.Model == ""
}

// count returns the input and output to count for an answer that ends now.
func (acc *Accumulator) count(end ending) (input, output int64, estimated bool) {
	m := &acc.meter
	input, output = m.Input.N, m.Output.N
	if end == declined && !acc.Began() {
		return input, output, false
	}
	if input+output == 0 && m.Total.N > 0 && end == answered {
		// A total alone is divided by estimate.
		input = min(m.estimatedInput, max(m.Total.N-m.written.tokens(), 0))
		return input, m.Total.N - input, true
	}
	// No question has 0 tokens. Gateways say so where they do not know yet.
	if input == 0 && (!m.Input.Known || m.written > 0 || end != answered) {
		input, estimated = m.estimatedInput, true
	}
	uncovered := m.written - m.covered
	switch {
	case output >= m.ceiling:
		return input, output, estimated
	case output == 0 && m.written > 0 && (end != answered || m.Input.N == 0):
		// A report of nothing but zeros is from a server that does not count.
		uncovered = m.written
	case end == answered:
		// A count of 1 that more output followed was only a placeholder.
		if m.Output.Known && (output > 1 || uncovered == 0) {
			return input, output, estimated
		}
	case m.written == 0, uncovered == 0 && (end == declined || acc.stop != 0):
		return input, output, estimated
	}
	return input, min(output+uncovered.tokens(), m.ceiling), true
}

func (acc *Accumulator) usage(end ending) Usage {
	m := &acc.meter
	u := Usage{Total: m.Total.upTo(maxCount), BilledMicros: m.BilledMicros}
	u.Input, u.Output, u.Estimated = acc.count(end)
	if u.Seconds = m.Seconds.upTo(maxCount); m.timed > 0 && (end != declined || acc.Began()) {
		if m.Seconds.N == 0 {
			u.Seconds = &m.timed
		}
		if m.Input.N == 0 && end == answered {
			u.Input, u.Output, u.Estimated = 0, 0, !m.Seconds.Known
		}
	}
	u.Audio = m.Audio.upTo(u.Input)
	u.Cached = m.Cached.upTo(u.Input)
	u.CacheWrite = m.CacheWrite.upTo(max(u.Input-m.Cached.N, 0))
	// Servers that do not count reasoning say 0.
	if m.Reasoning.N > 0 || !acc.reasoned {
		u.Reasoning = m.Reasoning.upTo(maxCount)
	}
	return u
}
