//go:build unix

package main

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stipend/stipend/internal/gate"
)

// A standing is what a noisy person may spend.
type standing int

const (
	noGrant standing = iota
	zeroBudget
	smallBudget
	ampleBudget
)

// A flood is one kind of call, sent at a steady pace whatever comes of it.
type flood struct {
	// Every so often, burst calls go out at once.
	every time.Duration
	burst int
	// call returns the nth of them.
	call func(n int, r *rand.Rand) noisyCall
}

// A nuisance is some people, each of whom sends all of its floods to one replica.
type nuisance struct {
	name   string
	people []standing
	floods []flood
}

const (
	// patience is how long a noisy call is kept open: longer than a replica waits for a reader.
	patience = providerTimeout + 3*time.Second
	// oversized is past every method's limit.
	oversized = 60 << 20
	tick      = 100 * time.Millisecond
)

var (
	everyCall    = routesTo(func(gate.Rule) bool { return true })
	personsCalls = routesTo(func(r gate.Rule) bool { return r.Access >= gate.Person })
	largeCalls   = routesTo(func(r gate.Rule) bool { return r.MaxRequest == gate.MaxQuestion })
)

// repeating sends the same call to a method, over its fronts in turn.
func repeating(method string, c noisyCall) func(int, *rand.Rand) noisyCall {
	routes := routesOf(method)
	return func(n int, _ *rand.Rand) noisyCall { return c.to(routes[n%len(routes)]) }
}

// largest sends to any method, and half of the time to one that takes a question.
func largest(c noisyCall) func(int, *rand.Rand) noisyCall {
	return func(_ int, r *rand.Rand) noisyCall {
		return c.to(pick(r, pick(r, [][]route{personsCalls, largeCalls})))
	}
}

var (
	largestRequest = content{photos: 4, photoBytes: 7 << 20, text: 3 << 20, filled: true}
	photoTurn      = content{photos: 1, photoBytes: 3e6}
)

const hoarding, cheapest = "hoarding", "the cheapest call"

// leaders begin one by one before the other nuisances, each until it has met its limit. Among all floods, a busy
// machine sends too slowly for the limit on calls, and a replica's limit on bytes comes before a person's.
var leaders = []struct{ nuisance, ending string }{{cheapest, tooOften}, {hoarding, tooManyBytes}}

// By default a person may make 100 calls a second, have 64 calls and 64 streams
// open, and send or read 8 MiB a second, with 128 MiB in memory.
var nuisances = []nuisance{
	{hoarding, []standing{ampleBudget}, []flood{{time.Second, 1, func(n int, _ *rand.Rand) noisyCall {
		// Four questions in flight hold 98 MiB, which leaves too little for the largest. The other assistant's provider takes less.
		c := noisyCall{route: routesOf("Ask")[0], content: content{assistant: plain.id, reply: slowReply, photos: 4, photoBytes: 49 << 17}}
		c.content.filled = n%8 >= 4
		return c
	}}}},
	{"large turns", []standing{smallBudget}, []flood{
		{time.Second, 1, repeating("SendTurn", noisyCall{content: photoTurn})},
		{time.Second, 2, repeating("ListEvents", noisyCall{})},
	}},
	{"every call", []standing{noGrant, zeroBudget, smallBudget}, []flood{{tick / 2, 15, func(n int, r *rand.Rand) noisyCall {
		c := noisyCall{route: everyCall[n%len(everyCall)], content: content{reply: shortReply}}
		if r.IntN(8) == 0 {
			c.lasts = 1 + time.Duration(r.Int64N(int64(4*databaseLatency)))
		}
		return c
	}}}},
	{cheapest, []standing{noGrant}, []flood{{tick / 2, 20, repeating("GetSetUp", noisyCall{})}}},
	{"long lists", []standing{zeroBudget}, []flood{
		{tick, 3, repeating("CreateConversation", noisyCall{content: content{system: 256 << 10}})},
		{2 * time.Second, 400, repeating("ListConversations", noisyCall{})},
	}},
	{"largest requests", []standing{noGrant, zeroBudget}, []flood{
		{5 * tick, 1, largest(noisyCall{content: largestRequest})},
		{3 * time.Second, 12, largest(noisyCall{oversized: true})},
	}},
	{"slow uploads", []standing{noGrant, noGrant, zeroBudget, zeroBudget}, []flood{
		{2 * tick, 1, largest(noisyCall{content: content{filled: true}, slow: true})},
		{time.Second, 1, largest(noisyCall{oversized: true, slow: true})},
	}},
	{"large turns, never read", []standing{smallBudget, smallBudget}, []flood{
		{time.Second, 1, repeating("SendTurn", noisyCall{content: photoTurn})},
		{patience / 2, 250, repeating("ListEvents", noisyCall{unread: true})},
		{2 * patience, 250, repeating("WatchEvents", noisyCall{unread: true})},
	}},
	{"long answers, never read", []standing{smallBudget}, []flood{
		{tick, 2, repeating("Ask", noisyCall{content: content{reply: hugeReply}, unread: true})},
		{tick, 1, repeating("Ask", noisyCall{content: content{reply: hugeReply}, lasts: 2 * tick})},
		{tick, 3, repeating("WatchEvents", noisyCall{unread: true})},
	}},
	{"counting", []standing{smallBudget}, []flood{{tick, 4, repeating("Ask", noisyCall{content: content{text: 200 << 10}})}}},
	{"tools", []standing{smallBudget}, []flood{{tick, 2, repeating("Ask", noisyCall{content: content{mode: "notes", reply: shortReply.noting(32 << 10)}})}}},
}

func floodsOf(name string) []flood {
	if name == noToken {
		return tokenless
	}
	return nuisances[slices.IndexFunc(nuisances, func(n nuisance) bool { return n.name == name })].floods
}

const noToken = "no token"

// tokenless is sent to each replica. Within their lifetime, the streams and the
// connections each pass the default of 1,024 that a replica keeps without a token.
var tokenless = []flood{
	{tick, 20, func(n int, _ *rand.Rand) noisyCall {
		return noisyCall{route: grpcStreams[n%len(grpcStreams)], unread: true, unended: true, lasts: 25 * time.Second}
	}},
	{tick, 20, func(n int, _ *rand.Rand) noisyCall {
		return noisyCall{route: route{front: []*front{grpcFront, jsonFront}[n%2]}, lasts: 25 * time.Second}
	}},
	{time.Second, 2, func(n int, _ *rand.Rand) noisyCall {
		return noisyCall{route: grpcStreams[n%len(grpcStreams)], oversized: true}
	}},
	{tick, 5, func(n int, _ *rand.Rand) noisyCall { return noisyCall{route: everyCall[n%len(everyCall)]} }},
}
