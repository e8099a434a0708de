package budget

import (
	"crypto/sha256"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// maxLabels bounds a person's labels in a month. A bound for everyone would let one person crowd out the app's own.
const maxLabels = 32

var labelForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:/-]{0,63}$`)

// CheckLabel refuses a label that is not short and plain. An empty one is valid.
func CheckLabel(label string) error {
	if label == "" || labelForm.MatchString(label) {
		return nil
	}
	return refusal.New(refusal.Malformed,
		"A label names a feature, such as flash-cards. It has at most 64 letters, digits and _ . : / -, and starts with a letter or a digit.").At("label")
}

// Ending is how a question ended, for its row in the log.
type Ending struct {
	// Failure is empty for a whole answer.
	Failure           refusal.Reason
	ProviderRequestID string
	// Prices, where set, take the place of the hold's. It is counted at the dearest of them.
	Prices []*Prices
	// Prefix and Opening, where set, let later questions with these keys be held at this one's input.
	Prefix, Opening llm.Key
}

// The outcomes in the log that are no reasons.
const (
	answered = "OK"
	recorded = "RECORDED"
	// released is left only in a row that counts nothing: of a lapsed hold that never went out, or a revoked record.
	released = "CANCELLED"
)

// A settlement is what a hold becomes: counts for the figures, and the rest of its row in the log.
type settlement struct {
	figures.Counts
	outcome, providerRequestID string
	// prices is empty for those that the hold has.
	prices          string
	prefix, opening llm.Key
	audio           llm.Audio
	// rejected says that it failed with nothing counted, and so may be asked again.
	rejected bool
}

var release = settlement{outcome: released, rejected: true}

// settlements are what one statement settles. The day and month only say which use it returns.
type settlements queries.SettleHoldsParams

func (s *settlements) add(id uuid.UUID, c settlement) {
	s.Ids, s.MostLabels = append(s.Ids, id), maxLabels
	s.Requests = append(s.Requests, c.Requests)
	s.EstimatedRequests = append(s.EstimatedRequests, c.EstimatedRequests)
	s.InputTokens = append(s.InputTokens, c.InputTokens)
	s.OutputTokens = append(s.OutputTokens, c.OutputTokens)
	s.CachedTokens = append(s.CachedTokens, c.CachedTokens)
	s.CacheWriteTokens = append(s.CacheWriteTokens, c.CacheWriteTokens)
	s.ReasoningTokens = append(s.ReasoningTokens, c.ReasoningTokens)
	s.CostMicros = append(s.CostMicros, c.CostMicros)
	s.PrefixKeys, s.OpeningKeys = append(s.PrefixKeys, uuid.UUID(c.prefix)), append(s.OpeningKeys, uuid.UUID(c.opening))
	s.AudioTokens, s.AudioSeconds = append(s.AudioTokens, c.audio.Tokens), append(s.AudioSeconds, c.audio.Seconds)
	s.Outcomes, s.Rejected = append(s.Outcomes, c.outcome), append(s.Rejected, c.rejected)
	s.Prices, s.ProviderRequestIds = append(s.Prices, c.prices), append(s.ProviderRequestIds, c.providerRequestID)
}

// The kinds of id, which are kept apart.
const questionKey, recordKey = "question", "record"

// keyOf returns what is stored in place of an app's id, or uuid.Nil without one.
func keyOf(kind, subject, id string) uuid.UUID {
	if id == "" {
		return uuid.Nil
	}
	sum := sha256.Sum256([]byte(strings.Join([]string{kind, subject, id}, "\x00")))
	return uuid.UUID(sum[:16])
}

// earlier are the questions whose request ids a batch's admissions have.
type earlier []queries.FindRequestsRow

// check refuses an entry that repeats one of them.
func (list earlier) check(e *entry) error {
	i := slices.IndexFunc(list, func(row queries.FindRequestsRow) bool { return row.Key == e.key })
	if i < 0 {
		return nil
	}
	state := "ended"
	if list[i].InFlight {
		state = "in_flight"
	}
	return refusal.New(refusal.AlreadyAsked, "You have asked with this request_id already, so nothing was sent or charged. A new question needs a new one.").
		With("question_id", list[i].ID.String()).With("state", state)
}
