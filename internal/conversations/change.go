package conversations

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// A version is how a conversation stands between two changes.
type version struct {
	// runner is zero unless a turn is thinking.
	runner    uuid.UUID
	lastEvent int64
}

func versionOf(runner *uuid.UUID, lastEvent int64) version {
	if runner == nil {
		return version{lastEvent: lastEvent}
	}
	return version{*runner, lastEvent}
}

// A turnKey names a turn to people, and in its conversation.
type turnKey struct {
	id         uuid.UUID
	firstEvent int64
}

// A change takes a conversation from one version to the next, within one turn.
// It can be saved only once, and so may be sent again when its outcome is not known.
type change struct {
	conversation uuid.UUID
	turn         turnKey
	time         time.Time
	from, to     version
	state        string
	permission   []byte
	events       [][]byte
	// With savesTurn, the turn gets the failure, more parts, and the receipt unless that is nil.
	savesTurn bool
	failure   string
	parts     []resultPart
	receipt   []byte
	// growth is by how much the conversation grows, and size how much is sent for that.
	growth, size int64
	// err is the first failure to encode something.
	err error

	// found is the version that saving left, or zero if the conversation is gone.
	found version
	saved bool
	// storedBytes is the size of all the person's conversations after a change that saves its turn.
	storedBytes int64
}

// newChange returns a change that adds nothing to a thinking turn but renews its lease.
func (s *Service) newChange(conversation uuid.UUID, from version, turn turnKey) *change {
	return &change{conversation: conversation, turn: turn, time: s.Now(), from: from, to: from, state: thinking}
}

func (c *change) encode(prefix []byte, m proto.Message) []byte {
	data, err := proto.MarshalOptions{}.MarshalAppend(prefix, m)
	c.err, c.size = cmp.Or(c.err, err), c.size+int64(len(data))
	return data
}

// add gives events their numbers.
func (c *change) add(events ...*pb.Event) {
	for _, event := range events {
		c.to.lastEvent++
		event.Number, event.TurnId, event.Time = c.to.lastEvent, c.turn.id.String(), timestamppb.New(c.time)
		data := c.encode(nil, event)
		c.events, c.growth = append(c.events, data), c.growth+int64(len(data))
	}
}

// endRun puts the conversation in a state in which nothing runs, with the event that says so.
func (c *change) endRun(state string, event *pb.Event) {
	c.state, c.to.runner = state, uuid.Nil
	c.add(event)
}

// saveChanges saves what it can of the changes, and sets the outcome of each.
func (s *Service) saveChanges(ctx context.Context, q *queries.Queries, changes ...*change) error {
	p := queries.SaveChangesParams{LeaseSeconds: s.Lease.Seconds()}
	for place, c := range changes {
		if c.err != nil {
			return c.err
		}
		c.found, c.saved = version{}, false
		p.Ids, p.States, p.Permissions = append(p.Ids, c.conversation), append(p.States, c.state), append(p.Permissions, c.permission)
		p.OldRunners, p.OldLastEvents = append(p.OldRunners, c.from.runner), append(p.OldLastEvents, c.from.lastEvent)
		p.Runners, p.LastEvents = append(p.Runners, c.to.runner), append(p.LastEvents, c.to.lastEvent)
		p.Growths, p.Times = append(p.Growths, c.growth), append(p.Times, c.time)
		p.Turns, p.Receipts, p.Failures = append(p.Turns, 0), append(p.Receipts, c.receipt), append(p.Failures, c.failure)
		if c.savesTurn {
			p.Turns[place] = c.turn.firstEvent
		}
		for i, event := range c.events {
			p.EventPlaces, p.Events = append(p.EventPlaces, int32(place)), append(p.Events, event)
			p.EventNumbers = append(p.EventNumbers, c.from.lastEvent+1+int64(i))
		}
		for _, part := range c.parts {
			p.PartPlaces, p.Parts = append(p.PartPlaces, int32(place)), append(p.Parts, part.data)
			p.PartMessages, p.PartNumbers = append(p.PartMessages, int32(part.message)), append(p.PartNumbers, int32(part.number))
		}
	}
	rows, err := q.SaveChanges(ctx, p)
	for _, row := range rows {
		c := changes[row.Place]
		if c.found, c.saved, c.storedBytes = versionOf(row.Runner, row.LastEvent), row.Saved, row.StoredBytes; c.saved {
			c.found, c.storedBytes = c.to, c.storedBytes+c.growth
		}
	}
	return err
}

// writeChanges saves changes in one round trip.
func (s *Service) writeChanges(ctx context.Context, changes []*change) error {
	return s.DB.Batch(ctx, func(q *queries.Queries) error {
		return cmp.Or(q.BeginConversationWork(ctx, batchLockWait), s.saveChanges(ctx, q, changes...))
	})
}
