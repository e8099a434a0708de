// Tools serves the example MCP server that modes.yaml names. Its tools are in
// internal/demo/toolserver.
//
//	NOTES_TOKEN=$(openssl rand -hex 16) go run ./examples/tools
package main

import (
	"flag"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/stipend/stipend/internal/demo/toolserver"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8931", "where to listen")
	flag.Parse()
	token := os.Getenv("NOTES_TOKEN")
	if token == "" {
		log.Fatal("set NOTES_TOKEN, here and for stipend serve")
	}
	log.Printf("serving MCP at http://%s/mcp", *addr)
	log.Fatal((&http.Server{Addr: *addr, Handler: toolserver.Handler(token), ReadHeaderTimeout: time.Minute}).ListenAndServe())
}
