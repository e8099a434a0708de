package reasoning

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"

	"github.com/google/uuid"

	"github.com/stipend/stipend/internal/llm"
)

// Key is the secret of one model turn. Its client has it in the ids of the turn's
// tool calls. It is never stored, logged or sent to a provider.
type Key [16]byte

// A call's id has the key, and then the provider's id or else the call's place. It is
// within the 64 letters, digits, _ and - that both vendors take.
const (
	idPrefix   = "stp_"
	providerID = `[\w-]{1,37}`
)

var (
	fitsInID = regexp.MustCompile(`^` + providerID + `$`)
	idForm   = regexp.MustCompile(`^` + idPrefix + `([\w-]{22})(?:_(` + providerID + `)|-(\d{1,4}))$`)
)

// NewKey returns a random key.
func NewKey() (k Key) {
	_, _ = rand.Read(k[:]) // it cannot fail
	return k
}

// CallID returns the id that a client gets for a call. The provider's may be empty.
func (k Key) CallID(provider string, place int) string {
	id := idPrefix + base64.RawURLEncoding.EncodeToString(k[:])
	if fitsInID.MatchString(provider) {
		return id + "_" + provider
	}
	return id + "-" + strconv.Itoa(place)
}

// split returns the key in a client's id of a call, and the id to send to a provider.
func split(id string) (k Key, provider string, ours bool) {
	parts := idForm.FindStringSubmatch(id)
	if parts == nil {
		return k, id, false
	}
	_, _ = base64.RawURLEncoding.Decode(k[:], []byte(parts[1])) // the form has checked it
	if provider = parts[2]; provider == "" {
		row := k.row()
		provider = fmt.Sprintf("%s%x_%s", llm.GeneratedCallIDPrefix, row[:8], parts[3])
	}
	return k, provider, true
}

func (k Key) derive(purpose string) []byte {
	sum := sha256.Sum256(append(k[:], purpose...))
	return sum[:]
}

// row returns the id under which the turn is stored.
func (k Key) row() uuid.UUID { return uuid.UUID(k.derive("row")) }

func (k Key) cipher() cipher.AEAD {
	// Neither fails for a key of 32 bytes.
	block, _ := aes.NewCipher(k.derive("cipher"))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
