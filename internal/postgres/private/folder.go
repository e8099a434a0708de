package private

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/stipend/stipend/internal/postgres/private/datadir"
)

// Names in the data folder.
const (
	clusterName = "postgres"
	lockName    = "postgres.lock"
)

const throwawayPrefix = "stipend-throwaway-"

// ErrInUse is in the chain of Start's error when the folder is taken.
var ErrInUse = errors.New("the data folder is in use")

// DefaultDir is the data folder to use when none is set, or "" if the
// environment names no home. Root's lies outside its home, which the user that
// PostgreSQL then runs as cannot enter.
func DefaultDir(getenv func(string) string) string {
	return defaultDir(getenv, runtime.GOOS, os.Geteuid() == 0)
}

func defaultDir(getenv func(string) string, goos string, root bool) string {
	under := func(variable, path string) string {
		if base := getenv(variable); base != "" {
			return filepath.Join(base, path, "stipend")
		}
		return ""
	}
	switch {
	case goos == "windows":
		return under("LOCALAPPDATA", "")
	case root:
		return "/var/lib/stipend"
	case filepath.IsAbs(getenv("XDG_DATA_HOME")):
		return under("XDG_DATA_HOME", "")
	case goos == "darwin":
		return under("HOME", "Library/Application Support")
	default:
		return under("HOME", ".local/share")
	}
}

// makeFolder makes dir if need be, and returns the canonical path, by
// which a later start will recognize the processes that use it.
func makeFolder(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := datadir.Make(dir); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// lockFolder locks dir until the returned file is closed or this process ends.
func lockFolder(dir string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock the data folder (STIPEND_DATA_DIR): %w", err)
	}
	taken, err := tryLock(file)
	if taken {
		return file, nil
	}
	_ = file.Close()
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return nil, fmt.Errorf("%w: another Stipend runs on %s; stop it, or give this one another STIPEND_DATA_DIR", ErrInUse, dir)
}

// makeThrowaway makes a temporary data folder where PostgreSQL can reach it.
func makeThrowaway(ctx context.Context) (string, error) {
	user, err := accountFor("")
	if err != nil {
		return "", err
	}
	parent := os.TempDir()
	if user.checkAccess(ctx, parent) != nil {
		parent = sharedTemp
	}
	sweepThrowaways(ctx, parent)
	dir, err := os.MkdirTemp(parent, throwawayPrefix)
	if err != nil {
		return "", fmt.Errorf("make a temporary data folder: %w", err)
	}
	return dir, os.Chmod(dir, datadir.Mode())
}

// sweepThrowaways removes the temporary data folders of this user's killed
// runs, at some 40 MB each. What it cannot remove is left for the next sweep.
func sweepThrowaways(ctx context.Context, parent string) {
	parent, err := filepath.EvalSymlinks(parent)
	if err != nil {
		return
	}
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), throwawayPrefix) {
			continue
		}
		// A new folder's creator may be just about to lock it.
		info, err := entry.Info()
		if err != nil || !isMine(info) || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		lock, err := lockFolder(dir)
		if err != nil {
			continue
		}
		abandoned := cluster{dir: filepath.Join(dir, clusterName), log: slog.New(slog.DiscardHandler)}
		err = abandoned.clearLeftovers(ctx)
		_ = lock.Close()
		if err == nil {
			_ = os.RemoveAll(dir)
		}
	}
}
