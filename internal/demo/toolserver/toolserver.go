// Package toolserver is the example MCP server: it keeps each person's notes in
// memory. The demo and examples/tools both serve it.
package toolserver

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type noteStore struct {
	mu sync.Mutex
	// notes are by account.
	notes map[string][]string
}

type note struct {
	Text string `json:"text" jsonschema:"what to write down"`
}

// Handler serves the tools add_note, list_notes and clear_notes to whoever has the token.
func Handler(token string) http.Handler {
	store := &noteStore{notes: map[string][]string{}}
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "add_note", Description: "Writes down a note for the person."}, store.add)
	mcp.AddTool(server, &mcp.Tool{Name: "list_notes", Description: "Lists the person's notes."}, store.list)
	mcp.AddTool(server, &mcp.Tool{Name: "clear_notes", Description: "Deletes all of the person's notes."}, store.clear)
	tools := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Only Stipend has the token, so Stipend-Account is trusted only with it.
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "Send the token.", http.StatusUnauthorized)
			return
		}
		tools.ServeHTTP(w, r)
	})
}

func account(req *mcp.CallToolRequest) string { return req.Extra.Header.Get("Stipend-Account") }

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

func (s *noteStore) add(_ context.Context, req *mcp.CallToolRequest, n note) (*mcp.CallToolResult, any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notes[account(req)] = append(s.notes[account(req)], n.Text)
	result := textResult("Noted.")
	result.Meta = mcp.Meta{"receipts": []string{fmt.Sprint("note-", len(s.notes[account(req)]))}}
	return result, nil, nil
}

func (s *noteStore) list(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.notes[account(req)]) == 0 {
		return textResult("There are no notes."), nil, nil
	}
	return textResult(strings.Join(s.notes[account(req)], "\n")), nil, nil
}

func (s *noteStore) clear(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.notes, account(req))
	return textResult("The notes are deleted."), nil, nil
}
