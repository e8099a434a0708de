package settings

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

var oneAssistant = []string{"HOME=/home/ada", "ASSISTANTS=a", "ASSISTANT_A_PROTOCOL=openai", "ASSISTANT_A_MODEL=m", "ASSISTANT_A_BASE_URL=http://a.test"}

func read(t *testing.T, file string, environ ...string) (Settings, error) {
	t.Helper()
	path := ""
	if file != "" {
		path = filepath.Join(t.TempDir(), "stipend.env")
		if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	env, err := Load(slices.Concat(oneAssistant, environ), path)
	if err != nil {
		return Settings{}, err
	}
	return Read(env)
}

func TestEveryBadSettingIsNamedAtOnceAndNoSecretIsShown(t *testing.T) {
	bad := []string{
		"ASSISTANT_CURRENCY=euro", "ASSISTANT_OWN_KEYS=maybe", "ASSISTANT_ID_KEY=hunter2", "STIPEND_AUTH_SECRET=hunter2",
		"DATABASE_URL=postgres://u:hunter2@host:port/db", "STIPEND_GRPC_ADDR=50051", "STIPEND_HTTP_ADDR=:99999", "STIPEND_MAX_AT_ONCE=0",
		"STIPEND_HOLD_LEASE=60", "STIPEND_HEARTBEAT=-1s", "STIPEND_AUTH_JWKS_URL=keys.json", "STIPEND_LOG_FORMAT=xml", "STIPEND_TOKEN_FILE=hunter2",
		"ASSISTANT_A_KEY=hunter2\nmore", "ASSISTANT_A_HEADERS=hunter2", "ASSISTANT_A_BASE_URL=http://u:hunter2@a.test", "ASSISTANT_A_EFFORT=hard",
		"ASSISTANT_A_MAX_OUTPUT_TOKENS=8,192", "ASSISTANT_A_CONTEXT_WINDOW=99999999999999999999", "ASSISTANT_A_BYTES_PER_TOKEN=NaN",
		"ASSISTANT_A_PRICE_INPUT=$3", "ASSISTANT_A_PRICE_OUTPUT=1e400", "ASSISTANT_A_PRIVACY_URL=javascript:alert(1)", "ASSISTANT_A_NAME=\xff",
	}
	_, err := read(t, "", bad...)
	if err == nil {
		t.Fatal("no error")
	}
	for _, entry := range bad {
		if name, _, _ := strings.Cut(entry, "="); !strings.Contains(err.Error(), name+": ") {
			t.Errorf("%s is not named in:\n%v", name, err)
		}
	}
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a secret is shown in:\n%v", err)
	}
}

func TestSettingsThatDoNotGoTogetherAreRefused(t *testing.T) {
	for want, environ := range map[string][]string{
		"ASSISTANT_A_PRICE_OUTPUT: ":                   {"ASSISTANT_A_PRICE_INPUT=3"},
		"ASSISTANT_A_PRICE_INPUT: ":                    {"ASSISTANT_A_PRICE_CACHE_READ=3"},
		"ASSISTANT_A_PRICE_LONG_ABOVE: ":               {"ASSISTANT_A_PRICE_INPUT=3", "ASSISTANT_A_PRICE_OUTPUT=3", "ASSISTANT_A_PRICE_LONG_INPUT=6"},
		"ASSISTANT_A_MAX_EFFORT: ":                     {"ASSISTANT_A_EFFORT=high", "ASSISTANT_A_MAX_EFFORT=low"},
		"ASSISTANT_A_EFFORT: ":                         {"ASSISTANT_A_EFFORT=medium", "ASSISTANT_A_EFFORTS=low high"},
		"ASSISTANT_A_KEY: set either":                  {"ASSISTANT_A_KEY=k", "ASSISTANT_A_KEY_FILE=k"},
		"ASSISTANT_B_MODEL: ":                          {"ASSISTANTS=a b", "ASSISTANT_B_PROTOCOL=openai"},
		"STIPEND_AUTH_AUDIENCE: ":                      {"STIPEND_AUTH_ISSUER=https://issuer.test"},
		"STIPEND_AUTH_SECRET: ":                        {"DATABASE_URL=postgres://db.test/stipend"},
		"STIPEND_AUTH_PERSON_SCOPE: ":                  {"STIPEND_AUTH_PERSON_SCOPE=stipend:operator"},
		"STIPEND_TLS_KEY: ":                            {"STIPEND_TLS_CERT=cert.pem"},
		`"id" would share ASSISTANT_ID_KEY`:            {"ASSISTANTS=a id"},
		`"a_max" would share ASSISTANT_A_MAX_EFFORT`:   {"ASSISTANTS=a a_max"},
		`"A" would share ASSISTANT_A_AUDIO`:            {"ASSISTANTS=a A"},
		`"a;b" is no id; use up to 64 letters, digits`: {"ASSISTANTS=a;b"},
	} {
		if _, err := read(t, "", environ...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: want %q, got %v", environ, want, err)
		}
	}
}

func TestAMisspeltSettingIsWarnedOf(t *testing.T) {
	s, err := read(t, "DATABSE_URL=x\n", "ASSISTANT_A_PRIZE_INPUT=3", "ASSISTANT_GONE_SOON_MODEL=m", "STIPEND_SERVICE_HOST=x", "PATH=/bin")
	want := []string{
		"ASSISTANT_A_PRIZE_INPUT is no setting, and is ignored. Did you mean ASSISTANT_A_PRICE_INPUT?",
		"ASSISTANT_GONE_SOON_MODEL is no setting of an id in ASSISTANTS, and is ignored.",
		"DATABSE_URL is no setting, and is ignored. Did you mean DATABASE_URL?",
	}
	if err != nil || !slices.Equal(s.Warnings, want) {
		t.Errorf("got %q, %v", s.Warnings, err)
	}
}

func TestAnAssistantThatIsNotListedGetsOneWarningAndACommentIsNoKey(t *testing.T) {
	s, err := read(t, "", "ASSISTANT_B_PROTOCOL=openai", "ASSISTANT_B_MODEL=m", "ASSISTANT_A_KEY=", "ASSISTANT_A_KEYS=k#1 # the new one\r\n# sk-old\r\nk2")
	if err != nil || !slices.Equal(s.Warnings, []string{"b is not in ASSISTANTS, so its settings are ignored."}) {
		t.Fatalf("got %q, %v", s.Warnings, err)
	}
	if keys := s.Assistants[0].Endpoint.Keys(); !slices.Equal(keys, []string{"k#1", "k2"}) {
		t.Errorf("got %q", keys)
	}
}

func TestAFileIsReadAsEditorsSaveIt(t *testing.T) {
	const plain = "# the name\nASSISTANT_A_NAME=Zoë $1#2\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, file := range []string{
		plain, "\ufeff" + plain, utf16, utf16[2:], strings.ReplaceAll(plain, "\n", "\r"), "  export  ASSISTANT_A_NAME = 'Zoë $1#2' # hers",
		`ASSISTANT_A_NAME="Zoë \$1#2"`, "ASSISTANT_A_NAME=“Zoë $1#2”", "assistant_a_name=Zoë $1#2\t# hers\n\n", plain + plain,
	} {
		if s, err := read(t, file); err != nil || s.Assistants[0].Name != "Zoë $1#2" {
			t.Errorf("%q: %v", file, err)
		}
	}
	for file, want := range map[string]string{
		"\nhunter2":                    "line 2: write a setting as NAME=value",
		`ASSISTANT_A_KEY="hunter2`:     "line 1: ASSISTANT_A_KEY: the quote is not closed",
		`ASSISTANT_A_KEY="a" hunter2`:  "text after the closing quote",
		"X=1\nX=hunter2":               "line 2: X: line 1 gave it another value",
		"\nASSISTANT_A_NAME=Zo\xeb":    "line 2 is not UTF-8",
		"\x89PNG\r\n\x1a\n\x00hunter2": "not a text file",
	} {
		if _, err := read(t, file); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: want %q, got %v", file, want, err)
		}
	}
}

func TestTheEnvironmentOverridesTheFileAndASecretCanComeFromOne(t *testing.T) {
	keyFile := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(keyFile, []byte("\ufeffthe-key\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := read(t, "ASSISTANT_A_MODEL=from-file", "ASSISTANT_A_KEY_FILE="+keyFile)
	if err != nil || s.Assistants[0].Endpoint.Model != "m" || s.Assistants[0].Endpoint.Key != "the-key" {
		t.Errorf("got %+v, %v", s.Assistants, err)
	}
}

func TestHeadersCanBeWrittenInSeveralWays(t *testing.T) {
	for _, text := range []string{
		"X-Beta: a,b; X-Site: https://app.test/?a=1", "x-beta=a,b,x-site=https://app.test/?a=1", `{"X-Beta":"a,b","X-Site":"https://app.test/?a=1"}`,
	} {
		s, err := read(t, "", "ASSISTANT_A_HEADERS="+text)
		if err != nil {
			t.Fatal(err)
		}
		if h := s.Assistants[0].Endpoint.Headers; len(h) != 2 || h.Get("X-Beta") != "a,b" || h.Get("X-Site") != "https://app.test/?a=1" {
			t.Errorf("%s: got %v", text, h)
		}
	}
}

func TestTheManualHasEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	env, _ := Load(oneAssistant, "")
	r := newReader(env)
	readService(r)
	for name := range r.known {
		name = strings.TrimPrefix(name, "ASSISTANT_A")
		if base, ok := strings.CutSuffix(name, "_FILE"); ok && (r.known[base] || r.known["ASSISTANT_A"+base]) {
			continue
		}
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("docs/settings.md lacks %s", name)
		}
	}
}
