// Package paging gives every list the same page sizes and page tokens.
//
// A token is the position after a page's last row, so pages neither skip nor
// repeat rows while others are added. It is not secret and grants nothing.
package paging

import (
	"bytes"
	"encoding/base64"
	"encoding/json"

	"github.com/stipend/stipend/internal/refusal"
)

const (
	defaultSize = 100
	largestSize = 1000
)

// Request asks for one page.
type Request struct {
	// Size is the maximum number of rows; 0 is the default.
	Size int
	// Token is the previous page's, or empty.
	Token string
}

type envelope[T any] struct {
	List  string `json:"l"`
	After T      `json:"a"`
}

// Open returns the page's size and the position to continue after, which is the
// zero T for a first page. A token is good only for the list that made it.
func Open[T any](r Request, list string) (size int, after T, err error) {
	switch {
	case r.Size < 0:
		return 0, after, refusal.New(refusal.Malformed, "The page size is below 0.").At("page_size")
	case r.Size == 0:
		size = defaultSize
	default:
		size = min(r.Size, largestSize)
	}
	if r.Token == "" {
		return size, after, nil
	}
	var e envelope[T]
	data, err := base64.RawURLEncoding.DecodeString(r.Token)
	// Accept only what Token would write, and nothing that PostgreSQL would reject as text.
	if err != nil || json.Unmarshal(data, &e) != nil || Token(list, e.After) != r.Token || hasNUL(data) {
		return 0, after, refusal.New(refusal.Malformed,
			"The page token is not from this list. Send the previous page's next_page_token with the same filters.").At("page_token")
	}
	return size, e.After, nil
}

func hasNUL(data []byte) bool {
	return bytes.Contains(bytes.ReplaceAll(data, []byte(`\\`), nil), []byte(`\u0000`))
}

// Token returns the token of the page that follows a position.
func Token[T any](list string, after T) string {
	data, _ := json.Marshal(envelope[T]{List: list, After: after}) // positions are plain structs
	return base64.RawURLEncoding.EncodeToString(data)
}
