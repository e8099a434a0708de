// Package reasoning keeps what a provider wants back with a tool call, such as
// signed reasoning, for clients that keep nothing but the call's id.
//
// It is sealed with a key that only those ids have, so the database alone reads
// as noise. Where it is missing the question still goes out, without it.
package reasoning

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

const (
	// lifetime leaves an hour for a row to be deleted within its day.
	lifetime = 23 * time.Hour
	// A person's rows have at most maxKept bytes together. Each counts as at least leastRow, which bounds their number.
	maxKept  = 16 << 20
	maxRow   = 1 << 20
	leastRow = 16 << 10
	// A question gets back its latest maxTurns turns, up to maxRestored bytes. Up to smallRead are read before they are counted.
	maxTurns    = 256
	maxRestored = 2 << 20
	smallRead   = 64 << 10
	forgetBatch = 1000
)

// Store has all people's sealed turns.
type Store struct {
	db  *postgres.DB
	now func() time.Time
}

// NewStore returns a Store.
func NewStore(db *postgres.DB, now func() time.Time) *Store { return &Store{db, now} }

// Keep seals what a model's turn has beside its text and its calls, if it has any
// and is not too large. The ids are those that the key gave its calls, in order.
func (s *Store) Keep(ctx context.Context, account uuid.UUID, key Key, parts []llm.Part, ids []string) error {
	o := outlineOf(parts, ids)
	if o == nil {
		return nil
	}
	plain, err := json.Marshal(o)
	if err != nil || len(plain) > maxRow {
		return err
	}
	sealed := key.cipher().Seal(nil, nil, plain, nil)
	return s.db.WhileUp(ctx, func(ctx context.Context) error {
		return s.db.KeepReasoning(ctx, queries.KeepReasoningParams{
			Account: account, ID: key.row(), ExpiresAt: s.now().Add(lifetime), Sealed: sealed,
			LeastBytes: leastRow, MostBytes: int64(maxKept - max(len(sealed), leastRow)),
		})
	})
}

// Restore changes a person's history in place: its turns get back what was kept of them, and its calls their providers' ids.
func (s *Store) Restore(ctx context.Context, subject string, share *capacity.Share, history []llm.Message) error {
	type keyed struct {
		key  Key
		turn *llm.Message
	}
	var rows []uuid.UUID
	turns := map[uuid.UUID]keyed{}
	for i := len(history) - 1; i >= 0 && len(rows) < maxTurns; i-- {
		if key, ok := keyOf(history[i]); ok && turns[key.row()].turn == nil {
			rows, turns[key.row()] = append(rows, key.row()), keyed{key, &history[i]}
		}
	}
	if len(rows) == 0 {
		return nil
	}
	found, err := s.find(ctx, subject, share, rows)
	known := map[string]string{}
	for _, row := range found {
		var o outline
		k := turns[row.ID]
		if plain, err := k.key.cipher().Open(nil, nil, row.Sealed, nil); err != nil || json.Unmarshal(plain, &o) != nil {
			continue
		}
		k.turn.Parts = o.fill(k.turn.Parts)
		for _, e := range o {
			known[e.CallID] = e.ProviderID
		}
	}
	rename(history, known)
	return err
}

func keyOf(turn llm.Message) (Key, bool) {
	for _, p := range turn.Parts {
		if p.Call != nil {
			if key, _, ours := split(p.Call.ID); ours {
				return key, true
			}
		}
	}
	return Key{}, false
}

// rename takes the keys out of all ids.
func rename(history []llm.Message, known map[string]string) {
	forProvider := func(id string) string {
		if known[id] == "" {
			_, known[id], _ = split(id)
		}
		return known[id]
	}
	for _, turn := range history {
		for _, p := range turn.Parts {
			if p.Call != nil {
				p.Call.ID = forProvider(p.Call.ID)
			} else if p.Result != nil {
				p.Result.CallID = forProvider(p.Result.CallID)
			}
		}
	}
}

// find reads rows, the first ones first, and counts them in the share.
func (s *Store) find(ctx context.Context, subject string, share *capacity.Share, ids []uuid.UUID) (rows []queries.FindReasoningRow, err error) {
	read := func(most int64) error {
		return s.db.WhileUp(ctx, func(ctx context.Context) (err error) {
			rows, err = s.db.FindReasoning(ctx, queries.FindReasoningParams{Subject: subject, Ids: ids, Now: s.now(), MostBytes: most})
			rows = slices.DeleteFunc(rows, func(row queries.FindReasoningRow) bool { return row.Total > maxRestored })
			return err
		})
	}
	if err := read(smallRead); err != nil || len(rows) == 0 {
		return nil, err
	}
	total := rows[len(rows)-1].Total
	if err = share.Reserve(int(total)); err == nil && total > smallRead {
		err = read(total)
	}
	return rows, err
}

// Forget deletes what has expired. Several may run at once.
func (s *Store) Forget(ctx context.Context) error {
	_, err := postgres.Sweep(ctx, s.db.ForgetReasoning, s.now(), forgetBatch)
	return err
}
