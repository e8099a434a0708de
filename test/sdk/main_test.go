//go:build unix && clients

// Package sdk_test builds each client library into its package, installs that outside
// the checkout, and runs its tests and its example there. `make test-clients` runs it.
package sdk_test

import (
	"os"
	"testing"

	"github.com/stipend/stipend/internal/postgres/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }
