package conversations

import (
	"bytes"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wire"
)

// An outline is what a send or a reply knows of a conversation before it fetches anything large.
type outline struct {
	head
	sizes  []queries.HistorySizesRow
	stored queries.StoredOfRow
}

func (o *outline) read(ctx context.Context, q *queries.Queries, r ref) (err error) {
	if o.head, err = r.head(ctx, q); err == nil {
		o.sizes, err = q.HistorySizes(ctx, r.id)
	}
	if err == nil {
		o.stored, err = q.StoredOf(ctx, r.subject)
	}
	return err
}

// fetchHistory reserves and fetches the turns and the system prompt. The caller frees the copies.
func (s *Service) fetchHistory(ctx context.Context, o outline, share *capacity.Share) (turns []queries.TurnsOfRow, prompt queries.PromptOfRow, err error) {
	p := queries.TurnsOfParams{Conversation: o.ID, LastEvent: o.LastEvent, Skipped: []string{}}
	var size int64
	for _, group := range o.sizes {
		if refusal.Reason(group.Failure).InContent() {
			p.Skipped = append(p.Skipped, group.Failure)
		} else {
			size += group.Bytes
		}
	}
	if err := reserveDecoded(share, size); err != nil {
		return nil, prompt, err
	}
	err = s.DB.Batch(ctx, func(q *queries.Queries) (err error) {
		if turns, err = q.TurnsOf(ctx, p); err == nil {
			prompt, err = q.PromptOf(ctx, o.ID)
		}
		return err
	})
	if errors.Is(err, pgx.ErrNoRows) {
		err = notFound()
	} else if err == nil && prompt.LastEvent != o.LastEvent {
		err = invalidState(prompt.State, "Another call came first.")
	}
	return turns, prompt, err
}

// historyOf returns the messages up to the last turn's own.
func historyOf(turns []queries.TurnsOfRow) (history []llm.Message, err error) {
	// taken is how much of the history a model is known to take.
	taken := 0
	for i, turn := range turns {
		message := &pb.Message{}
		if err := proto.Unmarshal(turn.Message, message); err != nil {
			return nil, err
		}
		if i == len(turns)-1 {
			return append(history, wire.MessageFrom(message)), nil
		}
		result, _, err := resultOf(turn)
		if err != nil {
			return nil, err
		}
		switch added := wire.MessagesFrom(result.GetMessages()); {
		case refusal.Reason(turn.Failure).InContent():
			history = history[:taken]
		case turn.Failure != "" && len(added) == 0 && bytes.Equal(turn.Message, turns[i+1].Message):
			// The next turn is its retry.
		default:
			history = append(append(history, wire.MessageFrom(message)), added...)
			if len(added) > 0 && added[len(added)-1].Role == llm.Assistant {
				taken = len(history)
			}
		}
	}
	return history, nil
}
