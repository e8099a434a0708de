//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

const (
	// An app waits from one to two thinkingTimes after each answer.
	thinkingTime = time.Second
	// appTimeout is when an app takes its question for failed.
	appTimeout           = 30 * time.Second
	turnsPerConversation = 5
	appPhotoBytes        = 1 << 20
)

// An app is a well-behaved person's. It asks one question at a time, within a budget that never runs out.
type app struct {
	*person
	conn *grpc.ClientConn
	// stored says that it keeps conversations, and watching is where it watches them: for half of those, another replica.
	stored   bool
	watching *grpc.ClientConn
	// plain says that all its questions are short, and have only text.
	plain bool

	conversation string
	turns        int
}

func enrolApps(ctx context.Context, d *deployment, model *noisyProvider, n int) (apps []*app, err error) {
	dial := func(replica int) *grpc.ClientConn {
		conn, dialErr := rig.Dial(d.replica(replica).GRPCAddr)
		if err = errors.Join(err, dialErr); dialErr == nil {
			d.cleanups = append(d.cleanups, conn.Close)
		}
		return conn
	}
	var enrolling errgroup.Group
	enrolling.SetLimit(8)
	for i := range n {
		p, subject := model.addPerson("app")
		p.limit.step = 1e12
		a := &app{person: p, conn: dial(i), stored: i%3 == 0}
		if a.watching = a.conn; i%12 >= 6 {
			a.watching = dial(i + 1)
		}
		apps = append(apps, a)
		enrolling.Go(func() (err error) {
			p.account, err = rig.Enrol(ctx, d.replica(i).conn, subject, p.limitKind.limits(p.limit.begin()), counting.id, plain.id)
			return err
		})
	}
	return apps, errors.Join(err, enrolling.Wait())
}

// A phase is what the apps saw in one part of the run.
type phase struct {
	mu sync.Mutex
	// firstText has each question's time to its first text, by kind of question.
	firstText map[string][]time.Duration
	failures  counts
}

// startApps has the apps ask until stop, which waits for the questions in flight.
func startApps(ctx context.Context, apps []*app, seed uint64) (stop func() *phase) {
	p := &phase{firstText: map[string][]time.Duration{}, failures: counts{}}
	going, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	for _, a := range apps {
		asking.Go(func() {
			r := rand.New(rand.NewPCG(seed, uint64(a.id)))
			for wait := time.Duration(0); pause(going, wait+time.Duration(r.Int64N(int64(thinkingTime)))); wait = thinkingTime {
				kind, took, err := a.askOne(ctx, r)
				p.mu.Lock()
				if err == nil {
					p.firstText[kind] = append(p.firstText[kind], took)
				} else if ctx.Err() == nil {
					p.failures[kind+": "+describe(err)]++
				}
				p.mu.Unlock()
			}
		})
	}
	return func() *phase {
		cancel()
		asking.Wait()
		return p
	}
}

func describe(err error) string {
	if reason := rig.Reason(err); reason != "Unknown" {
		return fmt.Sprintf("%s (%v)", reason, err)
	}
	return err.Error()
}

// askOne asks one question and reads its answer, which must come whole.
func (a *app) askOne(ctx context.Context, r *rand.Rand) (kind string, firstText time.Duration, err error) {
	ctx, cancel := context.WithTimeout(rig.Bearing(ctx, a.token), appTimeout)
	defer cancel()
	kind, want, mode, photos := "question", shortReply, "", 0
	if a.stored {
		kind = "turn"
	}
	switch roll := r.IntN(100); {
	case a.plain:
	case roll < 5:
		kind, photos = kind+" with a photo", 1
	case roll < 8:
		want = slowReply
	case roll < 13 && !a.stored:
		want, mode = shortReply.noting(20), "notes"
	}
	if r.IntN(5) == 0 {
		if _, err := pb.NewAssistantClient(a.conn).ListOffered(ctx, &pb.ListOfferedRequest{}); err != nil {
			return "ListOffered", 0, err
		}
	}
	if a.stored && a.turns%turnsPerConversation == 0 {
		created, err := pb.NewConversationsClient(a.conn).CreateConversation(ctx, &pb.CreateConversationRequest{System: prose(2000)})
		if err != nil {
			return "CreateConversation", 0, err
		}
		a.conversation = created.GetConversation().GetId()
	}

	assistant, message := pick(r, noisyAssistants).id, userMessage(want.prompt(a.id, 40+r.IntN(1200)), photos, appPhotoBytes)
	began, size := time.Now(), 0
	onText := func(text string) {
		if size == 0 {
			firstText = time.Since(began)
		}
		size += len(text)
	}
	if a.stored {
		a.turns++
		err = a.sendTurn(ctx, &pb.SendTurnRequest{ConversationId: a.conversation, Assistant: assistant, Message: message}, onText)
	} else {
		answer := rig.Ask(ctx, a.conn, &pb.AskRequest{Assistant: assistant, Mode: mode, Messages: []*pb.Message{message}}).ReadUntil(rig.HasText)
		firstText = time.Since(began)
		size, err = len(answer.Rest().Text), answer.Err
	}
	if err == nil && size != want.size() {
		err = fmt.Errorf("an answer of %d bytes came with %d", want.size(), size)
	}
	return kind, firstText, err
}

func (a *app) sendTurn(ctx context.Context, req *pb.SendTurnRequest, onText func(string)) error {
	turn, err := pb.NewConversationsClient(a.conn).SendTurn(ctx, req)
	if err != nil {
		return err
	}
	watch, err := pb.NewConversationsClient(a.watching).WatchEvents(ctx, &pb.WatchEventsRequest{ConversationId: a.conversation, After: turn.GetAfter(), WhileThinking: true})
	for completed := false; err == nil; {
		var item *pb.WatchEventsResponse
		item, err = watch.Recv()
		switch event := item.GetEvent(); {
		case event.GetTextDelta() != nil:
			onText(event.GetTextDelta().GetText())
		case event.GetTurnFailed() != nil:
			return errors.New("it failed as " + event.GetTurnFailed().GetReason())
		case event.GetTurnCompleted() != nil:
			completed = true
		case completed && errors.Is(err, io.EOF):
			return nil
		}
	}
	return fmt.Errorf("watching: %w", err)
}

// photo is the largest image. Like a real one, it does not compress.
var photo = sync.OnceValue(func() []byte {
	data := make([]byte, 7<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	copy(data, "\xff\xd8\xff\xe0")
	return data
})

func userMessage(text string, photos, bytesEach int) *pb.Message {
	m := &pb.Message{Role: pb.Role_ROLE_USER}
	for range photos {
		m.Parts = append(m.Parts, &pb.Part{Kind: &pb.Part_Image{Image: &pb.InlineImage{MediaType: "image/jpeg", Data: photo()[:bytesEach]}}})
	}
	m.Parts = append(m.Parts, &pb.Part{Kind: &pb.Part_Text{Text: text}})
	return m
}
