//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

// The two assistants of this form. Their providers are told apart by the names of one loopback address.
const first, second = "first", "second"

// outages are how the first provider fails, one in each phase.
var outages = []behavior{
	{name: "529", status: 529, errorType: "overloaded_error"},
	{name: "429 with a wait", status: 429, errorType: "rate_limit_error"},
	{name: "500", status: 500, errorType: "api_error"},
	{name: "no credit", status: 402, errorType: "billing_error"},
	{name: "overloaded in the stream", status: 200, errorType: "overloaded_error"},
}

// agreesToBoth reports whether a person has agreed to the second provider too.
func agreesToBoth(person int) bool { return person%5 != 0 }

// An outageOutcome is what the providers and the clients saw.
type outageOutcome struct {
	down atomic.Pointer[behavior]
	// accounts are by person.
	accounts []string

	mu sync.Mutex
	// billed is both providers' ledger. Generations are those of the settings that they have seen in keys.
	billed      map[row]tally
	generations map[int]bool
	// unagreed are the requests that reached a host without agreement, and whileDown those that the first provider failed.
	unagreed, whileDown, askedWhileDown int
	// ofBoth and ofOne are how the questions ended, of people who agreed to both hosts and to one.
	ofBoth, ofOne counts
	// answeredBy has the assistant that finished named, by the id that started had.
	answeredBy map[string]string
	reloads    int
}

// pricesIn returns an assistant with its prices in a generation of the settings.
func pricesIn(id string, generation int) *assistant {
	step := int64(generation % 7)
	if id == first {
		return &assistant{id, "anthropic", 300 + 10*step, 30, 1500 + 50*step}
	}
	return &assistant{id, "openai", 250 + 20*step, 125, 1000 + 30*step}
}

// writeSettings writes a generation, whose keys tell the providers which prices to bill.
func writeSettings(file, providerURL string, generation int) error {
	text := []byte("ASSISTANTS=first second\nASSISTANT_FIRST_FALLBACK=second\n")
	for id, url := range map[string]string{first: providerURL, second: strings.Replace(providerURL, "127.0.0.1", "localhost", 1)} {
		a := pricesIn(id, generation)
		text = fmt.Appendf(text, "%[1]sPROTOCOL=%[2]s\n%[1]sMODEL=soak\n%[1]sBASE_URL=%[3]s\n%[1]sKEYS=%[4]d-a,%[4]d-b\n%[1]sPRICE_INPUT=%.2[5]f\n%[1]sPRICE_OUTPUT=%.2[6]f\n",
			a.settingPrefix(), a.protocol, url, generation, float64(a.input)/100, float64(a.output)/100)
	}
	return errors.Join(os.WriteFile(file+".new", text, 0o600), os.Rename(file+".new", file))
}

func (o *outageOutcome) serve(c *fakeprovider.Call) {
	var person, generation int
	var u fakeprovider.Usage
	_, _ = fmt.Sscan(c.Prompt(), &person, &u.Input, &u.Output)
	_, _ = fmt.Sscanf(c.Request.Header.Get("X-Api-Key")+strings.TrimPrefix(c.Request.Header.Get("Authorization"), "Bearer "), "%d", &generation)
	id, down := first, o.down.Load()
	if strings.HasPrefix(c.Request.Host, "localhost") {
		id, down = second, nil
	}
	o.mu.Lock()
	if o.generations[generation] = true; id == second && !agreesToBoth(person) {
		o.unagreed++
	}
	if key := (row{o.accounts[person], id}); down == nil {
		o.billed[key] = o.billed[key].plus(pricesIn(id, generation).bill(u))
	} else {
		o.whileDown++
	}
	o.mu.Unlock()
	switch {
	case down == nil:
		c.Begin(u)
		for range 4 {
			time.Sleep(15 * time.Millisecond)
			c.Text("all work ")
		}
		c.End(fakeprovider.Done, u)
	case down.status == http.StatusOK:
		c.Fail(down.errorType, "Sorry")
	default:
		if down.status == http.StatusTooManyRequests {
			c.Header().Set("Retry-After", "3")
		}
		c.Reply(down.status, fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":"Sorry"}}`, down.errorType))
	}
}

// soakThroughOutages has people ask an assistant whose provider comes and goes, while its keys and prices keep changing.
func soakThroughOutages(ctx context.Context, o options) (_ *outcome, err error) {
	seen := &outageOutcome{billed: map[row]tally{}, generations: map[int]bool{}, ofBoth: counts{}, ofOne: counts{}, answeredBy: map[string]string{}}
	provider := httptest.NewServer(fakeprovider.Script(seen.serve))
	defer provider.Close()
	folder, err := rig.NewFolder()
	if err != nil {
		return nil, err
	}
	file := filepath.Join(folder.Path, "stipend.env")
	d := &deployment{flags: []string{"--env-file", file}, cleanups: []func() error{folder.Remove}}
	defer func() { err = errors.Join(err, d.close()) }()
	if err := writeSettings(file, provider.URL, 0); err != nil {
		return nil, err
	}
	if err := errors.Join(d.start(ctx, o, provider.URL), ctx.Err()); err != nil {
		return nil, err
	}
	if err := seen.enrol(ctx, d, o.people); err != nil {
		return nil, err
	}

	result, began := &outcome{options: o, outageOutcome: seen}, time.Now()
	going, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	for i := range o.askers {
		running.Go(func() {
			for r := rand.New(rand.NewPCG(o.seed, uint64(i))); going.Err() == nil; {
				seen.ask(ctx, d, r, i+o.askers*r.IntN(max(o.people/o.askers, 1)))
			}
		})
	}
	running.Go(func() { err = seen.keepReloading(going, d, file, provider.URL, o.phase) })
	for _, outage := range outages {
		seen.down.Store(&outage)
		pause(ctx, o.phase/3)
		seen.down.Store(nil)
		pause(ctx, o.phase*2/3)
	}
	stop()
	running.Wait()
	for _, r := range d.all {
		seen.reloads += strings.Count(r.Log(), "reloaded the settings")
	}
	result.took = time.Since(began)
	return result, errors.Join(err, result.readStipend(ctx, d, began))
}

func (o *outageOutcome) enrol(ctx context.Context, d *deployment, people int) error {
	for i := range people {
		subject, conn := fmt.Sprint("person-", i), d.replica(i).conn
		account, err := rig.Enrol(ctx, conn, subject, &pb.Limits{DailyCostMicros: new(int64(1e12))}, first)
		if err == nil && agreesToBoth(i) {
			_, err = pb.NewAssistantClient(conn).Agree(rig.Bearing(ctx, rig.Token(subject)), &pb.AgreeRequest{Assistant: second})
		}
		if o.accounts = append(o.accounts, account); err != nil {
			return err
		}
	}
	return nil
}

// keepReloading changes keys and prices about four times in a phase, and sends SIGHUP far more often.
func (o *outageOutcome) keepReloading(ctx context.Context, d *deployment, file, providerURL string, phase time.Duration) (err error) {
	const signals = 10
	for n := 1; err == nil && pause(ctx, phase*10/43/signals); n++ {
		if n%signals == 0 {
			err = writeSettings(file, providerURL, n/signals)
		} else {
			err = d.replica(n).Process.Signal(syscall.SIGHUP)
		}
	}
	return err
}

func (o *outageOutcome) ask(ctx context.Context, d *deployment, r *rand.Rand, person int) {
	person %= len(o.accounts)
	down := o.down.Load() != nil
	words := fmt.Sprint(person, " ", 20+r.IntN(80), " ", 1+r.IntN(200), " ", prose(100))
	answer := rig.Ask(rig.Bearing(ctx, rig.Token(fmt.Sprint("person-", person))), d.replica(r.IntN(len(d.slots))).conn, rig.Question(first, words, 200)).Rest()
	ending, endings := rig.Reason(answer.Err), o.ofOne
	if agreesToBoth(person) {
		endings = o.ofBoth
	}
	if answer.Err != nil {
		defer pause(ctx, 60*time.Millisecond) // as long as an answer takes
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if answer.Finished != nil {
		ending, o.answeredBy[answer.Started.GetQuestionId()] = answer.Finished.GetAssistant(), answer.Finished.GetAssistant()
	}
	if endings[ending]++; down {
		o.askedWhileDown++
	}
}
