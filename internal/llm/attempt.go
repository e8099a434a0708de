package llm

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stipend/stipend/internal/stream"
)

const (
	maxDuration = 30 * time.Minute
	// errorDrainTimeout is how long to wait for the rest of an error, and for usage after it.
	errorDrainTimeout = time.Second
	// drainTimeout is how long to wait for the end of a body, so that its connection can be reused.
	drainTimeout = 250 * time.Millisecond
)

// Outcome is the result of one attempt, with the facts that a retry depends on.
type Outcome struct {
	// Answer has the usage to count, with or without a failure.
	Answer Answer
	// Failure is nil if the answer is complete. The fields below describe a failure.
	Failure *Failure
	// Free says that the attempt certainly cost nothing, and that no output came.
	Free bool
	// NoRetry says that the provider asked for no retry.
	NoRetry bool
	// BadSignatures says that the provider rejected the history's blocks or extras.
	BadSignatures bool
}

// Attempt sends a prepared question once and reads the answer to its end, on the
// caller's goroutine. The sink may be nil. The time limit and the answer's
// latency count from start, which is when the question's first attempt began.
func (c *Client) Attempt(ctx context.Context, q Question, start time.Time, sink stream.Sink) Outcome {
	if sink == nil {
		sink = stream.SinkFunc(func(stream.Event) {})
	}
	q.MaxOutput = max(q.MaxOutput, c.MinOutput())
	a := attempt{client: c, deadline: start.Add(maxDuration)}
	answer, failure := a.run(ctx, q, sink)
	answer.Evidence.Latency = time.Since(start)
	return Outcome{
		Answer: answer, Failure: failure, NoRetry: a.noRetry,
		Free:          !a.acc.Began() && answer.Usage.Input+answer.Usage.Output == 0,
		BadSignatures: a.acc.fault != nil && a.acc.fault.signatures,
	}
}

// attempt is one request and its reply.
type attempt struct {
	client   *Client
	deadline time.Time
	acc      Accumulator
	// watchdog cancels the request when it fires.
	watchdog *time.Timer
	// sent says that the whole request was written, so the provider may bill it.
	sent atomic.Bool
	// drained says that the reply's body was read to its end.
	drained bool
	noRetry bool
}

func (a *attempt) run(caller context.Context, q Question, sink stream.Sink) (Answer, *Failure) {
	c := a.client
	if caller.Err() != nil {
		return Answer{}, networkFailure(caller, nil, "")
	}
	request, err := c.codec.Request(q)
	if err != nil {
		return Answer{}, unencodable()
	}
	a.acc = Accumulator{sink: sink, meter: meter{estimatedInput: c.Estimate(q), ceiling: q.MaxOutput}}

	// The request can outlive the caller's context by a moment; see release.
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(caller))
	defer context.AfterFunc(caller, func() { cancel(errCancelled) })()
	a.watchdog = time.AfterFunc(a.readTimeout(), func() {
		if time.Now().Before(a.deadline) {
			cancel(errIdleTimeout)
		} else {
			cancel(errDeadline)
		}
	})
	done := func() {
		a.watchdog.Stop()
		cancel(nil)
	}

	req, failure := c.newRequest(ctx, request)
	if failure != nil {
		done()
		return Answer{}, failure
	}
	// The trace starts only here, so an authorizer's own requests do not count as sent.
	resp, err := c.http.Do(req.WithContext(a.traced(ctx))) //nolint:bodyclose // release closes it.
	if err != nil {
		defer done()
		if a.sent.Load() && !closedWhileIdle(err) {
			return Answer{Usage: a.acc.usage(cutOff)}, networkFailure(ctx, err, "the connection broke before an answer came")
		}
		return Answer{}, networkFailure(ctx, err, "the provider could not be reached")
	}
	defer a.release(resp, done)

	if resp.StatusCode == http.StatusOK {
		err = a.read(resp.Body)
	} else {
		a.watchdog.Reset(min(errorDrainTimeout, c.idleTimeout))
		a.acc.fault = classify(readReply(resp), resp.StatusCode)
		a.noRetry = resp.Header.Get("X-Should-Retry") == "false"
	}
	end := answered
	switch {
	case a.acc.fault != nil:
		end, failure = declined, c.failure(a.acc.fault, resp)
	case err != nil:
		end, failure = cutOff, networkFailure(ctx, err, "the connection broke in the middle of the answer")
		failure.Status = resp.StatusCode
	}
	answer := Answer{Usage: a.acc.usage(end), Evidence: c.evidence(a.acc.evidence, resp.Header)}
	answer.Parts, answer.Stop = a.acc.finish(&c.traits, end == answered)
	return answer, failure
}

// readTimeout returns how long the next bytes may take.
func (a *attempt) readTimeout() time.Duration {
	return min(a.client.idleTimeout, time.Until(a.deadline))
}

func (a *attempt) traced(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// net/http itself tries another connection where one turns out to be closed.
		GetConn:      func(string) { a.sent.Store(false) },
		WroteRequest: func(info httptrace.WroteRequestInfo) { a.sent.Store(info.Err == nil) },
	})
}

// closedWhileIdle reports whether the server had closed an idle connection before
// the request was written to it. net/http does not export that error.
func closedWhileIdle(err error) bool {
	return strings.HasSuffix(err.Error(), "server closed idle connection")
}

// read decodes the stream into the accumulator. It returns nil if the stream ends properly.
func (a *attempt) read(body io.Reader) error {
	acc := &a.acc
	decode := a.client.codec.Decoder(acc)
	readFrames := a.client.framing(body, maxAnswerBytes, func(frame Frame) {
		if acc.ended || acc.tooLong() {
			return
		}
		if frame.IsError {
			acc.Fail(frame.Data)
		}
		decode(frame.Data)
	})
	for failing := false; ; {
		switch {
		case acc.fault == nil:
			a.watchdog.Reset(a.readTimeout())
		case !failing:
			failing = true
			a.watchdog.Reset(min(errorDrainTimeout, a.readTimeout()))
		}
		retained, report := acc.retained, acc.meter.Report
		err := readFrames()
		if acc.retained != retained || acc.meter.Report != report {
			input, output, _ := acc.count(cutOff)
			acc.sink.Put(stream.Event{Kind: stream.Progress, InputTokens: input, OutputTokens: output, Bytes: acc.retained})
		}
		a.drained = errors.Is(err, io.EOF)
		switch {
		case acc.tooLong():
			return errTooLong
		case acc.ended, a.drained && acc.mayEnd:
			return nil
		case a.drained:
			return errEarlyEnd
		case err != nil:
			return err
		}
	}
}

// release closes a reply and then calls done. A connection is reused only
// if its body was read to the end, which can come a moment after the last
// event. Only then is a goroutine started, so that the answer need not wait.
func (a *attempt) release(resp *http.Response, done func()) {
	body := resp.Body
	finish := func() {
		_ = body.Close()
		done()
	}
	if a.drained || !a.acc.ended {
		finish()
		return
	}
	a.watchdog.Reset(drainTimeout)
	go func() {
		_, _ = io.CopyN(io.Discard, body, maxReplyBytes)
		finish()
	}()
}
