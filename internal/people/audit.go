package people

import (
	"context"

	"github.com/google/uuid"
)

type namedKey struct{}

// NoteNamed returns a context under which this package appends to the list the account
// of each person whom an operator's call names. One goroutine at a time may use it.
func NoteNamed(ctx context.Context, list *[]uuid.UUID) context.Context {
	return context.WithValue(ctx, namedKey{}, list)
}

func noteNamed(ctx context.Context, accounts ...uuid.UUID) {
	if list, ok := ctx.Value(namedKey{}).(*[]uuid.UUID); ok {
		*list = append(*list, accounts...)
	}
}
