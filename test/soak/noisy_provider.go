//go:build unix

package main

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/demo/toolserver"
	"github.com/stipend/stipend/test/rig"
)

// counting is on the protocol that has a counting endpoint, and plain on the other.
var (
	counting, plain = reliable[0], reliable[1]
	noisyAssistants = []*assistant{counting, plain}
)

// A reply is the kind of answer that a prompt asks for.
type reply struct {
	pieces, bytesEach int
	pace              time.Duration
	// note is the size of a note that the model writes down and reads back before it answers.
	note int
}

var (
	shortReply = reply{pieces: 8, bytesEach: 40, pace: 50 * time.Millisecond}
	// slowReply and hugeReply outlast a lease.
	slowReply = reply{pieces: 140, bytesEach: 10, pace: 50 * time.Millisecond}
	hugeReply = reply{pieces: 28, bytesEach: 32 << 10, pace: 250 * time.Millisecond}
)

func (r reply) noting(bytes int) reply {
	r.note = bytes
	return r
}

// A prompt begins with all that the provider needs to answer and bill it, so that one request can be sent many times.
const (
	promptStart  = "[soak "
	promptFormat = promptStart + "%d %d %d %d %d %d]"
)

// prompt returns a person's text of about that size, with a token to every four bytes.
func (r reply) prompt(person int, size int) string {
	return fmt.Sprintf(promptFormat, person, size/4, r.pieces, r.bytesEach, r.pace.Milliseconds(), r.note) + prose(size)
}

// A noisyProvider enters each model call in its ledger as it arrives. It never fails.
type noisyProvider struct {
	// people are all enrolled before the first call.
	people []*person
	counts *noiseCounts
	cap    *risingLimit
	clock  rig.Clock

	mu        sync.Mutex
	questions []*question
}

func (m *noisyProvider) addPerson(role string) (p *person, subject string) {
	id := len(m.people)
	subject = fmt.Sprint(role, "-", id)
	p = &person{id: id, subject: subject, token: rig.Token(subject), limitKind: limitKinds[id%len(limitKinds)]}
	p.limit.step = p.limitKind.step()
	m.people = append(m.people, p)
	return p, subject
}

func (m *noisyProvider) serve(c *fakeprovider.Call) {
	var id int
	var usage fakeprovider.Usage
	var r reply
	turn := c.Body[max(bytes.LastIndex(c.Body, []byte(promptStart)), 0):]
	if _, err := fmt.Fscanf(bytes.NewReader(turn), promptFormat, &id, &usage.Input, &r.pieces, &r.bytesEach, &r.pace, &r.note); err != nil {
		c.Reply(http.StatusBadRequest, "{}")
		return
	}
	if c.Counting {
		m.counts.add(sawCount)
		c.Count(usage.Input)
		return
	}
	now, p := m.clock.Now(), m.people[id]
	// Its admission came no more than a lease before.
	q := &question{person: p, assistant: plain, behavior: answered, answer: &rig.Answer{}, asked: now.Add(-holdLease), arrived: now, began: time.Now()}
	q.limit, q.cap = p.limit.upperBound.Load(), m.cap.upperBound.Load()
	if strings.HasSuffix(c.Request.URL.Path, "/messages") {
		q.assistant = counting
	}
	usage.Output = c.Ceiling()
	q.served = q.assistant.bill(usage)
	m.mu.Lock()
	q.id, m.questions = len(m.questions), append(m.questions, q)
	m.mu.Unlock()

	c.Begin(usage)
	if callID := fmt.Sprint("soak_call_", q.id); r.note > 0 && !bytes.Contains(turn, []byte("soak_call_")) {
		c.Text(beforeTools)
		c.ToolCall(callID+"a", "add_note", fmt.Sprintf(`{"text":%q}`, prose(r.note)))
		c.ToolCall(callID+"b", "list_notes", "{}")
	} else {
		for range r.pieces {
			c.Text(prose(r.bytesEach))
			pause(c.Request.Context(), r.pace*time.Millisecond)
		}
	}
	c.End(fakeprovider.Done, usage)
}

func (m *noisyProvider) served() []*question {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.questions)
}

// handler serves the tools beside a script.
func (m *noisyProvider) handler(script fakeprovider.Script) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", script)
	mux.Handle("/mcp", m.tools())
	return mux
}

// tools is the example tool server, and counts the noisy people's calls to it.
func (m *noisyProvider) tools() http.Handler {
	server := toolserver.Handler("soak")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		account := r.Header.Get("Stipend-Account")
		if account != "" && slices.ContainsFunc(m.people, func(p *person) bool { return p.noisy && p.account == account }) {
			m.counts.add(sawTool)
		}
		server.ServeHTTP(w, r)
	})
}

const beforeTools = "Noting that. "

// size is that of the whole answer's text.
func (r reply) size() int {
	if r.note > 0 {
		return len(beforeTools) + r.pieces*r.bytesEach
	}
	return r.pieces * r.bytesEach
}
