// Package datadir makes Stipend's folders so that the private PostgreSQL can
// live in them, whichever package gets there first.
//
// A folder that exists is never changed: its permissions are its owner's choice.
package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Mode is the permission of a folder that Stipend makes. Only its owner can
// list it. Root's folders let others traverse them, because root runs PostgreSQL
// as another user; so each secret inside must guard itself.
func Mode() fs.FileMode {
	if os.Geteuid() == 0 {
		return 0o711
	}
	return 0o700
}

// Make makes dir and its missing parents with [Mode], whatever the umask.
func Make(dir string) error {
	dir = filepath.Clean(dir)
	err := os.Mkdir(dir, Mode())
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err := Make(parent); err != nil {
			return err
		}
		err = os.Mkdir(dir, Mode())
	}
	if err == nil {
		return os.Chmod(dir, Mode())
	}
	if info, statErr := os.Stat(dir); statErr == nil && info.IsDir() {
		return nil
	}
	return err
}
