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

type notebook struct {
	mu sync.Mutex
	// notes are by account.
	notes map[string][]string
}

type note struct {
	Text string `json:"text" jsonschema:"what to write down"`
}

// Handler serves the tools add_note, list_notes and clear_notes to whoever has the token.
func Handler(token string) http.Handler {
	book := &notebook{notes: map[string][]string{}}
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "add_note", Description: "Writes down a note for the person."}, book.add)
	mcp.AddTool(server, &mcp.Tool{Name: "list_notes", Description: "Lists the person's notes."}, book.list)
	mcp.AddTool(server, &mcp.Tool{Name: "clear_notes", Description: "Deletes all of the person's notes."}, book.clear)
	tools := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Only Stipend has the token, so only with it can Stipend-Account be believed.
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "Send the token.", http.StatusUnauthorized)
			return
		}
		tools.ServeHTTP(w, r)
	})
}

func account(req *mcp.CallToolRequest) string { return req.Extra.Header.Get("Stipend-Account") }

func says(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

func (b *notebook) add(_ context.Context, req *mcp.CallToolRequest, n note) (*mcp.CallToolResult, any, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notes[account(req)] = append(b.notes[account(req)], n.Text)
	result := says("Noted.")
	result.Meta = mcp.Meta{"receipts": []string{fmt.Sprint("note-", len(b.notes[account(req)]))}}
	return result, nil, nil
}

func (b *notebook) list(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.notes[account(req)]) == 0 {
		return says("There are no notes."), nil, nil
	}
	return says(strings.Join(b.notes[account(req)], "\n")), nil, nil
}

func (b *notebook) clear(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.notes, account(req))
	return says("The notes are deleted."), nil, nil
}
