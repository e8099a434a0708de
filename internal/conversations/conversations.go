// Package conversations keeps people's conversations, and runs their turns
// without a client.
//
// Every change to a conversation is one statement that also appends the events
// that tell of it, and is saved only if the last event is still the one that it
// expects. So events are numbered without gaps, and a watcher on any replica needs
// only the database. A thinking turn belongs to one runner, named in the row;
// whoever stops or expires the turn clears that name, and the runner's next write
// finds that it may not write.
//
// All runners share their small writes, and all watchers their small reads, each
// on one connection. What is large goes on its person's connections, and is
// reserved of their share before it is fetched.
//
// Every call names its caller, and finds only that person's conversations.
package conversations

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/assistants"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/postgres"
)

// Config is what a Service needs.
type Config struct {
	DB         *postgres.DB
	Assistants *assistants.Service
	Agent      *agent.Agent
	// Refused is told what ended a turn after its call had returned. That may be nil.
	Refused func(subject string, err error)
	// MaxCount and MaxBytes limit a person's conversations, and the size of each.
	MaxCount, MaxBytes int64
	// MaxStored limits the size of all of them together.
	MaxStored int64
	// Lease is how long a turn outlives its replica.
	Lease time.Duration
	Now   func() time.Time
	Log   *slog.Logger
}

// Service is one replica's part in all conversations.
type Service struct {
	Config
	// open ends when no more is to be written.
	open    context.Context
	close   context.CancelFunc
	workers sync.WaitGroup
	writes  *batcher[*change]
	reads   *batcher[*read]

	mu       sync.Mutex
	runners  map[uuid.UUID]struct{}
	watchers map[uuid.UUID]map[*Watcher]struct{}
}

// New returns a Service.
func New(config Config) *Service {
	s := &Service{Config: config, runners: map[uuid.UUID]struct{}{}, watchers: map[uuid.UUID]map[*Watcher]struct{}{}}
	s.open, s.close = context.WithCancel(context.Background())
	s.writes, s.reads = newBatcher(s.open, s.DB, s.writeChanges), newBatcher(s.open, s.DB, s.readPages)
	s.workers.Go(s.writes.work)
	s.workers.Go(s.reads.work)
	s.workers.Go(s.keepLeases)
	s.workers.Go(s.poll)
	return s
}

// Close stops all writing. A turn that has not stored its end by now expires.
func (s *Service) Close() {
	s.close()
	s.workers.Wait()
}

// The states, as they are stored.
const (
	idle     = "idle"
	thinking = "thinking"
	waiting  = "waiting"
	failed   = "error"
)

var states = map[string]pb.ConversationState{
	idle:     pb.ConversationState_CONVERSATION_STATE_IDLE,
	thinking: pb.ConversationState_CONVERSATION_STATE_THINKING,
	waiting:  pb.ConversationState_CONVERSATION_STATE_WAITING,
	failed:   pb.ConversationState_CONVERSATION_STATE_ERROR,
}
