package auth

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stipend/stipend/internal/postgres/private/datadir"
)

const secretName = "auth.secret"

// StoredSecret returns the secret kept in the data folder. If there is none it
// makes one, or without create fails with [fs.ErrNotExist] in the chain.
// Processes that make it at the same time all get the same one.
//
// The secret is text, so the file's content also works as STIPEND_AUTH_SECRET.
func StoredSecret(dir string, create bool) ([]byte, error) {
	if dir == "" {
		return nil, errors.New("there is no data folder to keep the token secret in: set STIPEND_DATA_DIR")
	}
	path := filepath.Join(dir, secretName)
	secret, err := os.ReadFile(path)
	if create && errors.Is(err, fs.ErrNotExist) {
		if err := storeSecret(path); err != nil {
			return nil, fmt.Errorf("store a token secret: %w", err)
		}
		secret, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, fmt.Errorf("read the token secret: %w", err)
	}
	if secret = bytes.TrimSpace(secret); len(secret) < MinSecretBytes {
		return nil, fmt.Errorf("the token secret in %s is shorter than %d bytes; remove the file to get a new one", path, MinSecretBytes)
	}
	return secret, nil
}

// storeSecret writes a temporary file and links it into place. A link, unlike a rename,
// fails if another process was first; and nobody ever sees half a secret.
func storeSecret(path string) error {
	dir := filepath.Dir(path)
	if err := datadir.Make(dir); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, secretName+".new-") // 0600
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }()

	_, err = fmt.Fprintln(temp, rand.Text()+rand.Text()) // 128 bits each
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Link(temp.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
