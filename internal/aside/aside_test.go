package aside

import (
	"fmt"
	"strings"
	"testing"
)

func TestAPanicReachesTheCallerWithItsPlace(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "broken\n") || !strings.Contains(got, "aside_test.go") {
			t.Error(got)
		}
	}()
	Do(func() { panic("broken") })
}
