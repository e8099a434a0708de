package private

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"

	embedded "github.com/fergusstrange/embedded-postgres/v2"

	"github.com/stipend/stipend/internal/postgres/private/datadir"
)

const (
	oldestMajor = 14
	// anyMajor asks for any version from oldestMajor on.
	anyMajor = 0
)

// pinned are the releases that can be downloaded, by major version. Their
// checksums are compiled into the library.
var pinned = map[int]embedded.PostgresVersion{
	anyMajor: embedded.V18,
	18:       embedded.V18,
	17:       embedded.V17,
	16:       embedded.V16,
	15:       embedded.V15,
}

// versionLine matches "postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)".
var versionLine = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// Binaries returns the folder of the programs that Start would use with these
// options, downloading them as Start would. Tools such as psql, pg_dump and
// pg_basebackup lie there too.
func Binaries(ctx context.Context, opts Options) (string, error) {
	var c cluster
	major := anyMajor
	if opts.Dir != "" {
		c.dir = filepath.Join(opts.Dir, clusterName)
		var err error
		if major, err = c.major(); err != nil {
			return "", err
		}
	}
	user, err := accountFor(c.dir)
	if err != nil {
		return "", err
	}
	return newFinder(user, opts.logger()).find(ctx, major)
}

// finder looks for PostgreSQL's programs.
type finder struct {
	folders  []string // where they may be installed, best first
	cache    string   // where downloads go
	provider embedded.BinaryProvider
	user     account
	log      *slog.Logger
}

func newFinder(user account, log *slog.Logger) finder {
	cache := "/var/cache"
	if os.Geteuid() != 0 {
		cache, _ = os.UserCacheDir()
	}
	if cache != "" {
		cache = filepath.Join(cache, "stipend")
	}
	return finder{
		folders:  defaultFolders(),
		cache:    cache,
		provider: embedded.DownloadProvider{CacheDir: cache},
		user:     user,
		log:      log,
	}
}

// defaultFolders is PATH, then where packages install outside it, with the
// newest version of each first.
func defaultFolders() []string {
	folders := filepath.SplitList(os.Getenv("PATH"))
	for _, pattern := range []string{
		"/usr/lib/postgresql/[1-9][0-9]/bin", // Debian, Ubuntu
		"/usr/pgsql-*/bin",                   // Red Hat and derivatives
		"/usr/libexec/postgresql*",           // Alpine
		"/opt/homebrew/opt/postgresql*/bin",
		"/usr/local/opt/postgresql*/bin",
		"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
		"/Applications/Postgres.app/Contents/Versions/*/bin",
		filepath.Join(os.Getenv("ProgramFiles"), "PostgreSQL", "*", "bin"),
	} {
		matches, _ := filepath.Glob(pattern)
		slices.Reverse(matches)
		folders = append(folders, matches...)
	}
	return slices.DeleteFunc(folders, func(folder string) bool { return !filepath.IsAbs(folder) })
}

// find returns a folder with programs of that major version: installed ones,
// else downloaded ones. Its error says why each candidate was rejected.
func (f finder) find(ctx context.Context, major int) (string, error) {
	var reasons []error
	for _, folder := range f.folders {
		// PATH may hold only links; the other tools lie beside their target.
		initdb, err := filepath.EvalSymlinks(program(folder, "initdb"))
		if err != nil {
			continue
		}
		bin := filepath.Dir(initdb)
		if err = f.check(ctx, bin, major); err == nil {
			return bin, nil
		}
		reasons = append(reasons, err)
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	bin, err := f.download(ctx, major)
	if err == nil {
		return bin, nil
	}
	reasons = append(reasons, fmt.Errorf("the download failed: %w", err))
	return "", fmt.Errorf("%s, or set DATABASE_URL\n%w", installAdvice(major), errors.Join(reasons...))
}

// check runs postgres as its user would, to see that it works and is the one wanted.
func (f finder) check(ctx context.Context, bin string, want int) error {
	postgres := program(bin, "postgres")
	out, err := run(f.user.command(ctx, postgres, "--version"))
	if err != nil {
		return fmt.Errorf("%s does not run as %s: %w %s", postgres, f.user, err, out)
	}
	match := versionLine.FindStringSubmatch(out)
	if match == nil {
		return fmt.Errorf("%s does not tell its version", postgres)
	}
	if major, _ := strconv.Atoi(match[1]); major < oldestMajor || (want != anyMajor && major != want) {
		return fmt.Errorf("%s is version %d", postgres, major)
	}
	return nil
}

func (f finder) download(ctx context.Context, major int) (string, error) {
	version, ok := pinned[major]
	if !ok {
		return "", fmt.Errorf("no release of version %d is pinned", major)
	}
	if f.cache == "" {
		return "", errors.New("this user has no cache folder")
	}
	if err := datadir.Make(f.cache); err != nil {
		return "", err
	}
	f.log.InfoContext(ctx, "no installed PostgreSQL fits; taking a pinned one, which is downloaded once", "version", version, "cache", f.cache)
	got, err := f.provider.Acquire(ctx, embedded.BinaryRequest{Version: version, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH})
	if err != nil {
		return "", err
	}
	if got.Release != nil {
		// The lease guards against pruning, and nothing prunes our cache.
		defer func() { _ = got.Release() }()
	}
	if os.Geteuid() == 0 {
		// The library unpacks into a folder of its own that only we could enter.
		if err := openToAll(filepath.Dir(got.Dir)); err != nil {
			return "", err
		}
	}
	bin := filepath.Join(got.Dir, "bin")
	return bin, f.check(ctx, bin, major)
}

// openToAll lets every user read and run whatever the owner can under dir.
func openToAll(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		readAndRun := info.Mode() & 0o500
		return os.Chmod(path, info.Mode()|readAndRun>>3|readAndRun>>6)
	})
}

func installAdvice(major int) string {
	need := fmt.Sprintf("found no PostgreSQL %d or later", oldestMajor)
	apt, brew := "postgresql", "postgresql@18"
	if major != anyMajor {
		need = fmt.Sprintf("found no PostgreSQL %d, which the data needs", major)
		apt, brew = fmt.Sprintf("postgresql-%d", major), fmt.Sprintf("postgresql@%d", major)
	}
	switch runtime.GOOS {
	case "darwin":
		return need + ": install it (brew install " + brew + ")"
	case "windows":
		return need + ": install it from https://www.postgresql.org/download/windows/"
	default:
		return need + ": install it (on Debian and Ubuntu: apt-get install " + apt + ")"
	}
}

// program is the path of one of PostgreSQL's programs.
func program(bin, name string) string {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return filepath.Join(bin, name)
}
