package conversations

import (
	"context"
	"time"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// Deleting text takes little time, but writes each of its pages twice, and questions' commits
// wait for the same disk. So these batches are measured in bytes too.
const forgetBatchSize, forgetBatchBytes, forgetBytesPerSecond = 50, 1 << 20, 4 << 20

// Forget deletes the conversations that were last touched on a day whose figures
// are not kept any more, and returns how many went.
func (s *Service) Forget(ctx context.Context) (forgotten int64, err error) {
	batch := queries.ForgetConversationsParams{Before: figures.KeptFrom(s.Now()), Most: forgetBatchSize, MostBytes: forgetBatchBytes}
	for {
		began := time.Now()
		gone, err := s.DB.ForgetConversations(ctx, batch)
		if forgotten += gone.Forgotten; err != nil || gone.Forgotten == 0 {
			return forgotten, err
		}
		if !postgres.Rest(ctx, began, time.Duration(gone.Bytes)*time.Second/forgetBytesPerSecond) {
			return forgotten, ctx.Err()
		}
	}
}
