package llm

import "github.com/stipend/stipend/internal/llm/rawjson"

// maxCount is the largest plausible count of tokens.
const maxCount = 1 << 31

// Count is a number of tokens. The zero value was not reported.
type Count struct {
	N     int64
	Known bool
}

// CountOf reads a count. One that is negative or absurd was not reported.
func CountOf(v rawjson.Value) Count {
	if n, ok := v.Int(); ok && n <= maxCount {
		return Count{n, true}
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
}

// Report overwrites earlier counts with those that r has; reports are never summed.
// It covers the output so far, so a decoder calls it after an event's content.
func (acc *Accumulator) Report(r Report) {
	m := &acc.meter
	if r.Input.N > 0 || !m.Input.Known {
		m.Input = r.Input
	}
	if r.Output.Known {
		m.Output, m.covered = r.Output, m.written
	}
	m.Cached = r.Cached.Or(m.Cached)
	m.CacheWrite = r.CacheWrite.Or(m.CacheWrite)
	m.Reasoning = r.Reasoning.Or(m.Reasoning)
	m.Total = r.Total.Or(m.Total)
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
	// estimatedInput and ceiling are the question's.
	estimatedInput, ceiling int64
}

// Began reports whether any output came, visible or not.
func (acc *Accumulator) Began() bool { return acc.meter.written > 0 || len(acc.pieces) > 0 }

// count returns the input and output to count for an answer that ends now.
func (acc *Accumulator) count(end ending) (input, output int64, estimated bool) {
	m := &acc.meter
	input, output = m.Input.N, m.Output.N
	if end == declined && !acc.Began() {
		return input, output, false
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
	u := Usage{Total: m.Total.upTo(maxCount)}
	u.Input, u.Output, u.Estimated = acc.count(end)
	u.Cached = m.Cached.upTo(u.Input)
	u.CacheWrite = m.CacheWrite.upTo(max(u.Input-m.Cached.N, 0))
	// Servers that do not count reasoning say 0.
	if m.Reasoning.N > 0 || !acc.reasoned {
		u.Reasoning = m.Reasoning.upTo(maxCount)
	}
	return u
}
