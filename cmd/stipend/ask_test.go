package main

import (
	"strings"
	"testing"
)

func TestAskStreamsTheAnswerToStdoutAndTheRestToStderr(t *testing.T) {
	sh := serving(t)
	sh.fails("NOT_GRANTED", "ask", "--as", "ada", "Hi")
	sh.ok("grant", "ada", "-a", "echo", "--no-limits")
	sh.fails("--agree", "ask", "--as", "ada", "Hi")

	got := sh.try("ask", "--as", "ada", "--agree", "--reasoning", "Hi", "\x1b[2Jthere")
	if want := (outcome{0, "You said: Hi \ufffd[2Jthere\n", "Hm.\n[1,000 tokens in, 200 out, 0.006 USD]\n"}); got != want {
		t.Errorf("got %+v", got)
	}
	ada := sh.with("STIPEND_TOKEN=" + strings.TrimSpace(sh.ok("token", "ada", "--ttl", "2d")))
	has(t, ada.typing("From a pipe").ok("ask", "--json"), "You said:", "STOP_END")
	has(t, ada.ok("ask", "--json", "--max-output-tokens", "2k", "Hi"), "2000")
	ada.fails("write a count", "ask", "--min-output-tokens", "none", "Hi")
	ada.fails("give a question", "ask")
	ada.fails("the efforts are", "ask", "--effort", "hard", "Hi")
	ada.with("STIPEND_TOKEN=stale").fails("INVALID_TOKEN", "ask", "Hi")
}

func TestTokenSaysWhatItLacks(t *testing.T) {
	sh := shell{t: t}.with("STIPEND_AUTH_ISSUER=https://issuer.test")
	sh.fails("name the person's subject", "token")
	sh.fails("--ttl", "token", "ada", "--ttl", "soon")
	sh.fails("STIPEND_AUTH_SECRET", "token", "ada")
	shell{t: t}.with("STIPEND_DATA_DIR="+t.TempDir()).fails("start `stipend serve` first", "people", "add", "ada")
}
