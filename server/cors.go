package server

import (
	"net/http"
	"slices"

	"github.com/stipend/stipend/internal/compat"
)

// answerOrigin lets browsers on the allowed origins call. It reports whether the
// request was a preflight, which it has then answered.
func (s *Server) answerOrigin(w http.ResponseWriter, r *http.Request) bool {
	origin, header := r.Header.Get("Origin"), w.Header()
	allowed := origin != "" && (slices.Contains(s.config.Origins, origin) || slices.Contains(s.config.Origins, "*"))
	header.Add("Vary", "Origin")
	if allowed {
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Expose-Headers", "Grpc-Status, Grpc-Message, Grpc-Status-Details-Bin, Retry-After, Stipend-Reason, "+compat.ReplyHeaders)
	}
	switch {
	case r.Method != http.MethodOptions:
		return false
	case !allowed:
		http.Error(w, "This origin is not in STIPEND_ALLOWED_ORIGINS.", http.StatusForbidden)
	default:
		header.Set("Access-Control-Allow-Methods", "GET, POST")
		header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		header.Set("Access-Control-Max-Age", "7200")
		w.WriteHeader(http.StatusNoContent)
	}
	return true
}
