package auth

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
)

// minRSABits is the minimum that RFC 7518 allows.
const minRSABits = 2048

// keySet is the issuer's signing keys at one time. It never changes.
type keySet struct {
	// finders has one for each key. Keys may share an id, and of those in one
	// storage keyfunc sees only the first.
	finders []jwt.Keyfunc
	ids     []string
	// contents has an entry for each key, sorted, to compare sets by.
	contents []string
}

// newKeySet keeps the keys that can check a signature. Issuers publish others
// beside them, for encryption or of kinds we don't know; those are skipped.
func newKeySet(ctx context.Context, published []json.RawMessage) (*keySet, error) {
	set := &keySet{}
	for _, raw := range published {
		key, ok := signingKey(raw)
		if !ok {
			continue
		}
		storage := jwkset.NewMemoryStorage()
		if err := storage.KeyWrite(ctx, key); err != nil {
			return nil, err
		}
		finder, err := keyfunc.New(keyfunc.Options{Storage: storage})
		if err != nil {
			return nil, err
		}
		set.finders = append(set.finders, finder.Keyfunc)
		set.ids = append(set.ids, key.Marshal().KID)
		set.contents = append(set.contents, fmt.Sprint(key.Marshal()))
	}
	slices.Sort(set.contents)
	return set, nil
}

// lookup returns the keys that fit a token's algorithm, and its kid if it has one.
func (s *keySet) lookup(token *jwt.Token) (any, error) {
	var fitting jwt.VerificationKeySet
	for _, find := range s.finders {
		found, err := find(token)
		if set, ok := found.(jwt.VerificationKeySet); ok {
			fitting.Keys = append(fitting.Keys, set.Keys...)
		} else if err == nil {
			fitting.Keys = append(fitting.Keys, found)
		}
	}
	return fitting, nil
}

func signingKey(raw json.RawMessage) (jwkset.JWK, bool) {
	var fields jwkset.JWKMarshal
	if json.Unmarshal(raw, &fields) != nil ||
		(fields.USE != "" && fields.USE != jwkset.UseSig) ||
		(len(fields.KEYOPS) > 0 && !slices.Contains(fields.KEYOPS, jwkset.KeyOpsVerify)) {
		return jwkset.JWK{}, false
	}
	// Only the public key is read. A certificate beside it adds no trust, and a
	// flaw in one would have the library refuse a valid key.
	key, err := jwkset.NewJWKFromMarshal(jwkset.JWKMarshal{
		KTY: fields.KTY, KID: fields.KID, ALG: fields.ALG,
		N: fields.N, E: fields.E,
		CRV: fields.CRV, X: fields.X, Y: fields.Y,
	}, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{})
	if err != nil {
		return key, false
	}
	switch public := key.Key().(type) {
	case *rsa.PublicKey:
		return key, public.N.BitLen() >= minRSABits
	case *ecdsa.PublicKey, ed25519.PublicKey:
		return key, true
	default:
		return key, false
	}
}

func (s *keySet) has(kid string) bool { return slices.Contains(s.ids, kid) }

func (s *keySet) equal(other *keySet) bool {
	return other != nil && slices.Equal(s.contents, other.contents)
}
