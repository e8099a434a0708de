package cli

import (
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/stipend/stipend/internal/inert"
	"github.com/stipend/stipend/internal/settings"
)

// ReadSettings returns the service's settings and a logger to stderr, where it has logged their warnings.
func ReadSettings(env settings.Env, stderr io.Writer) (settings.Settings, *slog.Logger, error) {
	s, err := settings.Read(env)
	stderr = inert.Escaping(stderr)
	options := &slog.HandlerOptions{Level: s.LogLevel}
	log := slog.New(slog.NewTextHandler(stderr, options))
	if s.LogJSON {
		log = slog.New(slog.NewJSONHandler(stderr, options))
	}
	for _, warning := range s.Warnings {
		log.Warn(warning)
	}
	return s, log, SettingsError(err)
}

// SettingsError formats an error from reading settings, one problem on each line. Nil stays nil.
func SettingsError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("fix these settings:\n  %s", strings.ReplaceAll(err.Error(), "\n", "\n  "))
}
