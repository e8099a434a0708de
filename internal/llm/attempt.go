package llm

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stipend/stipend/internal/aside"
	"github.com/stipend/stipend/internal/stream"
)

const (
	maxDuration = 30 * time.Minute
	// errorDrainTimeout is how long to wait for the rest of an error, and for usage after it.
	errorDrainTimeout = time.Second
	// endTimeout is how long to wait for the last event of an answer that has its
	// reason to stop and its usage, and usageTimeout how long for that usage.
	endTimeout   = time.Second
	usageTimeout = 15 * time.Second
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
func (c *Client) Attempt(ctx context.Context, q *Question, start time.Time, sink stream.Sink) *Outcome {
	if sink == nil {
		sink = stream.SinkFunc(func(stream.Event) {})
	}
	a := &attempt{client: c, start: start}
	var req *http.Request
	var failure *Failure
	aside.Do(func() { req, failure = a.begin(ctx, q) })
	if failure != nil {
		return a.outcome(failure)
	}
	defer a.release()
	// The trace starts only here, so an authorizer's own requests do not count as sent.
	resp, err := c.http.Do(req.WithContext(a.traced())) //nolint:bodyclose // release closes it.
	if err != nil {
		return a.unanswered(err)
	}
	if a.body = resp.Body; resp.StatusCode == http.StatusOK {
		a.unframed = c.job == Embedding || !strings.Contains(resp.Header.Get("Content-Type"), "stream")
		err = a.read(sink)
	} else {
		a.readError(resp, q.Key)
	}
	return a.conclude(resp, err)
}

// attempt is one request and its reply.
type attempt struct {
	client *Client
	start  time.Time
	acc    Accumulator
	watch  stopwatch
	// thinks says that the question has an effort.
	thinks bool
	// ctx is the request's, which can outlive the caller's by a moment; see release.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// detach keeps the end of the caller's context from ending ctx.
	detach func() bool
	// watchdog cancels the request when it fires.
	watchdog *time.Timer
	// sent says that the whole request was written, so the provider may bill it, and connected that it had a connection.
	sent, connected atomic.Bool
	// body is the reply's, or nil, and drained says that it was read to its end.
	body    io.ReadCloser
	drained bool
	// unframed says that the reply does not call itself a stream, and stray is then its first frame.
	unframed bool
	stray    []byte
}

// begin returns the request to send. Unless it fails, the attempt must be released.
func (a *attempt) begin(caller context.Context, prepared *Question) (*http.Request, *Failure) {
	c, q := a.client, *prepared
	if caller.Err() != nil {
		return nil, networkFailure(caller, nil, "")
	}
	q.MaxOutput = max(q.MaxOutput, c.MinOutput())
	request, err := c.codec.Request(q)
	if err != nil {
		return nil, unencodable()
	}
	if a.watch.mostInput = q.HeldInput; q.HeldInput == 0 {
		q.LikelyInput, a.watch.mostInput = c.Estimate(q), c.Bound(q)
	}
	a.acc.meter.estimatedInput, a.acc.meter.ceiling = q.LikelyInput, q.MaxOutput
	a.acc.oneCall, a.acc.vectors = q.Controls.OneCall, vectors{all: make([][]float32, len(q.Inputs)), dimensions: q.Dimensions}
	if q.ByTime {
		a.acc.meter.timed = q.Recording.seconds
	}
	a.watch.speed, a.watch.began, a.thinks = c.Speed(), time.Now(), q.Effort != 0

	a.ctx, a.cancel = context.WithCancelCause(context.WithoutCancel(caller))
	a.detach = context.AfterFunc(caller, func() { a.cancel(errCancelled) })
	a.watchdog = time.AfterFunc(a.readTimeout(), func() {
		if time.Since(a.start) < maxDuration {
			a.cancel(errIdleTimeout)
		} else {
			a.cancel(errDeadline)
		}
	})
	req, failure := c.newRequest(a.ctx, request, q.Key)
	if failure != nil {
		a.release()
	}
	return req, failure
}

// outcome returns that of an attempt for which there is nothing to count.
func (a *attempt) outcome(failure *Failure) *Outcome {
	o := &Outcome{Failure: failure, Free: true}
	o.Answer.Evidence.Latency = time.Since(a.start)
	return o
}

// unanswered returns the outcome of a request that got no reply.
func (a *attempt) unanswered(err error) *Outcome {
	if !a.sent.Load() || closedWhileIdle(err) {
		failure := networkFailure(a.ctx, err, "the provider could not be reached")
		failure.Unreached = !a.connected.Load()
		return a.outcome(failure)
	}
	o := a.outcome(networkFailure(a.ctx, err, "the connection broke before an answer came"))
	o.Answer.Usage, o.Free = a.acc.usage(cutOff), false
	o.Answer.Charge = a.charge(o.Answer.Usage, cutOff)
	return o
}

// readError reads a reply whose status is not 200.
func (a *attempt) readError(resp *http.Response, key int) {
	if f, ok := a.client.authorizers[key].(Forgetter); ok && resp.StatusCode == http.StatusUnauthorized {
		f.Forget()
	}
	a.watchdog.Reset(min(errorDrainTimeout, a.client.idleTimeout))
	a.acc.fault = classifyReply(readReply(resp), resp)
}

// conclude returns the outcome of a reply that was read, until err if that is not nil.
func (a *attempt) conclude(resp *http.Response, err error) *Outcome {
	c, acc, end := a.client, &a.acc, answered
	o := &Outcome{NoRetry: resp.StatusCode != http.StatusOK && resp.Header.Get("X-Should-Retry") == "false"}
	if errors.Is(err, errEarlyEnd) && a.unframed && acc.isEmpty() {
		acc.fault = noAnswer(a.stray)
	}
	switch {
	case acc.fault != nil:
		end, o.Failure, o.BadSignatures = declined, c.failure(acc.fault, resp), acc.fault.signatures
	case err != nil:
		end, o.Failure = cutOff, networkFailure(a.ctx, err, "the connection broke in the middle of the answer")
		o.Failure.Status = resp.StatusCode
	}
	answer := &o.Answer
	answer.Usage, answer.Evidence = acc.usage(end), c.evidence(acc.evidence, resp.Header)
	answer.Charge, answer.StopSequence = a.charge(answer.Usage, end), acc.stopSequence
	answer.Parts, answer.Stop = acc.finish(&c.traits, end == answered)
	if answer.Evidence.Latency = time.Since(a.start); end == answered && acc.vectors.count > 0 {
		answer.Vectors = acc.vectors.all
	}
	o.Free = !acc.Began() && answer.Charge.Input+answer.Charge.Output+answer.Charge.BilledMicros == 0
	return o
}

// readTimeout returns how long the next bytes may take.
func (a *attempt) readTimeout() time.Duration {
	return min(a.client.idleTimeout, maxDuration-time.Since(a.start))
}

// stopTimeout returns how long to wait for more of an answer that has its reason
// to stop. A server that went on after such a reason may do so again.
func (a *attempt) stopTimeout() time.Duration {
	if m := &a.acc.meter; m.fullyReported() && m.written == m.atStop {
		return min(endTimeout, a.readTimeout())
	}
	return min(usageTimeout, a.readTimeout())
}

func (a *attempt) gaveUpWaiting() bool { return errors.Is(context.Cause(a.ctx), errIdleTimeout) }

func (a *attempt) traced() context.Context {
	return httptrace.WithClientTrace(a.ctx, &httptrace.ClientTrace{
		// net/http itself tries another connection where one turns out to be closed.
		GetConn:      func(string) { a.sent.Store(false) },
		GotConn:      func(httptrace.GotConnInfo) { a.connected.Store(true) },
		WroteRequest: func(info httptrace.WroteRequestInfo) { a.sent.Store(info.Err == nil) },
	})
}

// closedWhileIdle reports whether the server had closed an idle connection before
// the request was written to it. net/http does not export that error.
func closedWhileIdle(err error) bool {
	return strings.HasSuffix(err.Error(), "server closed idle connection")
}

// read decodes the stream into the accumulator. It returns nil if the stream ends properly.
func (a *attempt) read(sink stream.Sink) error {
	acc := &a.acc
	decode := a.client.codec.Decoder(acc)
	readFrames := a.client.framing(a.body, maxAnswerBytes, func(frame Frame) {
		if acc.ended || acc.tooLong() {
			return
		}
		if frame.IsError {
			acc.Fail(frame.Data)
		}
		if a.unframed && a.stray == nil {
			a.stray = bytes.Clone(frame.Data[:min(len(frame.Data), maxReplyBytes)])
		}
		decode(frame.Data)
	})
	for failing, advanced := false, false; ; {
		switch {
		case acc.fault == nil && !acc.mayEnd:
			a.watchdog.Reset(a.readTimeout())
		case acc.fault == nil && advanced: // after the stop, comments and pings gain no time
			a.watchdog.Reset(a.stopTimeout())
		case acc.fault != nil && !failing:
			failing = true
			a.watchdog.Reset(min(errorDrainTimeout, a.readTimeout()))
		}
		retained, report, stopped, counted := acc.retained, acc.meter.Report, acc.mayEnd, acc.meter.fullyReported()
		err := readFrames()
		acc.emit(sink)
		if advanced = acc.retained != retained || acc.meter.Report != report; advanced {
			a.reportProgress(sink)
		}
		advanced = advanced || acc.mayEnd != stopped || acc.meter.fullyReported() != counted
		a.drained = errors.Is(err, io.EOF)
		switch {
		case acc.tooLong():
			return errTooLong
		case acc.ended, acc.mayEnd && (a.drained || err != nil && a.gaveUpWaiting()):
			return nil
		case a.drained:
			return errEarlyEnd
		case err != nil:
			return err
		}
	}
}

// release closes the reply and ends the request. A connection is reused only if
// its body was read to the end, which can come a moment after the last event.
// Only then is a goroutine started, so that the answer need not wait.
func (a *attempt) release() {
	a.detach()
	if a.drained || !a.acc.ended {
		a.close()
		return
	}
	a.watchdog.Reset(drainTimeout)
	go func() {
		_, _ = io.CopyN(io.Discard, a.body, maxReplyBytes)
		a.close()
	}()
}

func (a *attempt) close() {
	if a.body != nil {
		_ = a.body.Close()
	}
	a.watchdog.Stop()
	a.cancel(nil)
}
