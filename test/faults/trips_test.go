//go:build unix

package faults_test

import (
	"errors"
	"strings"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

func TestAQuestionThatNamesNoAssistantTakesNoMoreTripsThanOneThatDoes(t *testing.T) {
	w := newWorld(t)
	proxy, throughProxy := w.proxy()
	r := w.start(throughProxy, env{
		"ASSISTANTS": "first " + assistant, "ASSISTANT_FIRST_PROTOCOL": "anthropic", "ASSISTANT_FIRST_MODEL": "first", "ASSISTANT_FIRST_BASE_URL": w.provider.URL,
	})
	p := w.person("ada-lovelace", r.conn)
	trips := func(id, answeredBy string) int64 {
		count := proxy.Count([]byte(p.subject))
		a := rig.Ask(p.bearing, p.conn, rig.Question(id, answer, output))
		w.finishes(a)
		w.must(same("assistant", a.Started.GetAssistant(), answeredBy))
		return count.Load()
	}
	named := trips(assistant, assistant)
	w.must(same("the first time", trips("", assistant), named+1))
	w.must(same("from then on", trips("", assistant), named))

	_, err := rig.Enrol(w.ctx, w.start(env{"ASSISTANTS": "first", "ASSISTANT_FIRST_PROTOCOL": "anthropic", "ASSISTANT_FIRST_MODEL": "first",
		"ASSISTANT_FIRST_BASE_URL": w.provider.URL}).conn, p.subject, &pb.Limits{}, "first")
	w.must(err)
	w.must(same("after a grant on another replica", trips("", "first"), named+1))
}

func TestAChangeWhoseAcknowledgementIsLostIsAudited(t *testing.T) {
	w := newWorld(t)
	proxy, throughProxy := w.proxy()
	r := w.start(throughProxy)
	p := w.person("ada", r.conn)

	lost := proxy.SwallowCommit([]byte("commit"))
	_, err := pb.NewAssistantOperatorClient(r.conn).Revoke(rig.Bearing(w.ctx, rig.OperatorToken()), &pb.RevokeRequest{Account: p.account})
	w.await("the loss", lost)
	w.must(same("Revoke", rig.Reason(err), "STORE_UNAVAILABLE"))
	w.failsWith(p.ask(answer), "NOT_GRANTED")
	w.until(func() error {
		if !strings.Contains(r.Log(), `"call":"Revoke","outcome":"UNKNOWN","request":{"account":"`+p.account+`"}`) {
			return errors.New("the change is not in the log")
		}
		return nil
	})
}
