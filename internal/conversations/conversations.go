// Package conversations keeps people's conversations, and runs their turns
// without a client.
//
// A conversation's row is its lock, and every change to it is one transaction
// that also appends the events that tell of it. So events are numbered without
// gaps, and a watcher on any replica needs only the database. A thinking turn
// belongs to one runner, named in the row; whoever stops or expires the turn
// clears that name, and the runner's next write finds that it may not write.
//
// Every call names its caller, and finds only that person's conversations.
package conversations

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stipend/stipend/assistants"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// Config is what a Service needs.
type Config struct {
	DB         *postgres.DB
	Assistants *assistants.Service
	Agent      *agent.Agent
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

	mu       sync.Mutex
	runners  map[uuid.UUID]struct{}
	watchers map[uuid.UUID]map[*Watcher]struct{}
}

// New returns a Service.
func New(config Config) *Service {
	s := &Service{Config: config, runners: map[uuid.UUID]struct{}{}, watchers: map[uuid.UUID]map[*Watcher]struct{}{}}
	s.open, s.close = context.WithCancel(context.Background())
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

// own returns the caller's conversation. Someone else's is not found, like one that never was.
func (s *Service) own(ctx context.Context, caller people.Name, id string) (queries.Conversation, error) {
	parsed, err := uuid.Parse(id)
	if err != nil {
		return queries.Conversation{}, notFound()
	}
	row, err := s.DB.OwnConversation(ctx, parsed, caller.Subject)
	if errors.Is(err, pgx.ErrNoRows) {
		return row, notFound()
	}
	return row, err
}

func notFound() error {
	return refusal.New(refusal.NotFound, "You have no such conversation.").At("conversation_id")
}

func conversationOf(row queries.Conversation) (*pb.Conversation, error) {
	c := &pb.Conversation{
		Id: row.ID.String(), Title: row.Title, Assistant: row.Assistant, Mode: row.Mode, State: states[row.State], Archived: row.Archived,
		CreatedAt: timestamppb.New(row.CreatedAt), TouchedAt: timestamppb.New(row.TouchedAt), LastEvent: row.LastEvent,
	}
	if row.Permission == nil {
		return c, nil
	}
	c.Permission = &pb.Permission{}
	return c, proto.Unmarshal(row.Permission, c.Permission)
}
