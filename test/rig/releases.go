package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrNoHistory says that a released commit is not in this copy of the source.
var ErrNoHistory = errors.New("the commit is not in the git history")

// Release is a line of test/released/commits.
type Release struct {
	Name, Commit string

	repository string
}

// Releases returns the releases of the repository whose root is given, oldest first.
func Releases(repository string) (releases []Release, err error) {
	list, err := os.ReadFile(filepath.Join(repository, "test", "released", "commits"))
	for line := range strings.Lines(string(list)) {
		name, commit, _ := strings.Cut(strings.TrimSpace(line), " ")
		releases = append(releases, Release{name, commit, repository})
	}
	return releases, err
}

// Build builds the release's stipend binary in a new folder below dir. It only
// reads the repository.
func (r Release) Build(ctx context.Context, dir string) (string, error) {
	if err := run(ctx, r.repository, "git", "cat-file", "-e", r.Commit+"^{commit}"); err != nil {
		return "", fmt.Errorf("release %s: %w: %w", r.Name, ErrNoHistory, err)
	}
	source, err := os.MkdirTemp(dir, "release-")
	if err != nil {
		return "", err
	}
	archive := filepath.Join(source, "source.tar")
	if err := run(ctx, r.repository, "git", "archive", "--output", archive, r.Commit); err != nil {
		return "", err
	}
	if err := run(ctx, source, "tar", "-xf", archive); err != nil {
		return "", err
	}
	return filepath.Join(source, "stipend"), run(ctx, source, "go", "build", "-buildvcs=false", "-o", "stipend", "./cmd/stipend")
}

// run runs a program in a folder. An error includes its output.
func run(ctx context.Context, dir, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
