package assistants

import (
	"strings"
	"sync"
)

// maxHints bounds the memory of defaultHints to some 10 MB.
const maxHints = 100_000

// defaultHints remembers which assistant was last found to be a person's first,
// so that a question that names none is tried there at once. It is only a
// guess, which admission verifies. The zero value is empty.
type defaultHints struct {
	mu        sync.RWMutex
	bySubject map[string]string
}

func (h *defaultHints) get(subject string) string {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.bySubject[subject]
}

func (h *defaultHints) set(subject, assistant string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.bySubject == nil || len(h.bySubject) >= maxHints {
		h.bySubject = map[string]string{}
	}
	h.bySubject[strings.Clone(subject)] = assistant
}
