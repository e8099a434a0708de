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

// historyOf returns the messages up to the last turn's own. Nobody can take back
// a stored turn, so it leaves out what could make every later one fail.
func historyOf(turns []queries.TurnsOfRow) ([]llm.Message, error) {
	var h history
	for i, turn := range turns {
		message := &pb.Message{}
		if err := proto.Unmarshal(turn.Message, message); err != nil {
			return nil, err
		}
		if i == len(turns)-1 {
			return append(h.messages, wire.MessageFrom(message)), nil
		}
		result, _, err := resultOf(turn)
		if err != nil {
			return nil, err
		}
		retried := turn.Failure != "" && len(result.GetMessages()) == 0 && bytes.Equal(turn.Message, turns[i+1].Message)
		h.addTurn(message, result, refusal.Reason(turn.Failure), retried)
	}
	return h.messages, nil
}

const (
	// Some servers answer what they cannot read with a 500, and firewalls with a 403. After
	// so many such failures in a row, unanswered images are left out, and then all that is unanswered.
	failuresForImages, failuresForAll = 2, 3
	// A filter on input may refuse the model's own words. After so many refusals in
	// a row, the last answer is left out with its question.
	refusalsForAnswer = 3

	// maxUnaffordable is the longest tool result that stays after the budget could not pay for its turn.
	maxUnaffordable  = 1 << 10
	unaffordableText = "The tool ran. Its output is left out, since it was too long."
)

// history gathers the earlier turns' messages.
type history struct {
	messages []llm.Message
	// taken is how many of them a model has begun to answer, and answered how many
	// end with an answer that came to its end. They differ after a stop.
	taken, answered int
	// answeredBefore is what answered was before the last answer.
	answeredBefore int
	// failures and refusals count the provider's since the last answer.
	failures, refusals int
}

func (h *history) addTurn(message *pb.Message, result *pb.Finished, failure refusal.Reason, retried bool) {
	switch {
	case failure.InContent():
		if failure == refusal.ProviderRefused {
			h.countRefusal()
		}
		// If the next turn fails so too, the fault may lie in a turn that was stopped.
		h.cut(h.taken)
		h.taken = h.answered
		return
	case result.GetStop() == pb.Stop_STOP_REFUSAL:
		h.countRefusal()
		h.cut(h.answered)
		return
	case !retried:
		h.append(wire.MessageFrom(message), wire.MessagesFrom(result.GetMessages()), failure)
	}
	switch stop := result.GetStop(); {
	case failure == "" && stop != pb.Stop_STOP_UNSPECIFIED && stop != pb.Stop_STOP_TOOL_CALLS:
		h.answeredBefore, h.failures, h.refusals = h.answered, 0, 0
		h.taken, h.answered = len(h.messages), len(h.messages)
	case failure != refusal.ProviderFailed && failure != refusal.ProviderKey:
	case h.failures+1 >= failuresForAll:
		h.cut(h.answered)
	default:
		if h.failures++; h.failures == failuresForImages {
			copy(h.messages[h.answered:], llm.WithoutOptional(h.messages[h.answered:], func(llm.Part) bool { return true }))
		}
	}
}

func (h *history) append(message llm.Message, added []llm.Message, failure refusal.Reason) {
	for _, part := range message.Parts {
		if part.Image != nil {
			part.Image.Optional = true
		} else if part.File != nil {
			part.File.Optional = true
		}
	}
	for _, m := range added {
		for _, part := range m.Parts {
			if failure == refusal.QuestionOverBudget && part.Result != nil && len(part.Result.Text) > maxUnaffordable {
				part.Result.Text = unaffordableText
			}
		}
	}
	h.messages = append(append(h.messages, message), added...)
	if len(added) > 0 && added[len(added)-1].Role == llm.Assistant {
		h.taken = len(h.messages)
	}
}

func (h *history) countRefusal() {
	if h.refusals++; h.refusals == refusalsForAnswer {
		h.taken, h.answered = h.answeredBefore, h.answeredBefore
	}
}

func (h *history) cut(length int) {
	h.messages, h.taken, h.failures = h.messages[:length], length, 0
}
