package settings

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/stipend/stipend/internal/textfile"
)

// Files are those that settings were read from, as they stood just before. One that was missing has nil.
type Files map[string]os.FileInfo

// readFile returns a file's text, and notes the file. No error has its path, which may be a secret that was pasted by mistake.
func (e Env) readFile(path string) (string, error) {
	e.Files[path], _ = os.Stat(path)
	data, err := os.ReadFile(path)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return "", fmt.Errorf("the file cannot be read: %w", pathErr.Err)
	}
	return textfile.Decode(data)
}

// Now returns the same files as they stand now.
func (f Files) Now() Files {
	now := Files{}
	for path := range f {
		now[path], _ = os.Stat(path)
	}
	return now
}

// Same reports whether no file differs. It follows links, which Kubernetes swaps.
func (f Files) Same(other Files) bool {
	return maps.EqualFunc(f, other, func(a, b os.FileInfo) bool {
		if a == nil || b == nil {
			return a == b
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}

// Once reports whether any of them can be read only once, as a pipe can.
func (f Files) Once() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(f)), func(info os.FileInfo) bool {
		return info != nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket|os.ModeCharDevice) != 0
	})
}

// NeedRestart returns the names of the settings that differ in next, and that only a start takes up.
func (s Settings) NeedRestart(next Settings) []string {
	names := maps.Clone(s.fixed)
	maps.Copy(names, next.fixed)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(names)), func(name string) bool { return s.fixed[name] == next.fixed[name] })
}
