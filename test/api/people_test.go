package api_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/auth"
)

// handles returns the handles on all pages.
func (w *world) handles(req *pb.ListPeopleRequest) []string {
	w.t.Helper()
	handles := []string{}
	for {
		page, err := w.operator().ListPeople(w.t.Context(), req)
		must(w.t, err)
		if size := int(req.GetPageSize()); size > 0 && len(page.GetPeople()) > size {
			w.t.Fatalf("a page of %d, want %d", len(page.GetPeople()), size)
		}
		for _, p := range page.GetPeople() {
			handles = append(handles, p.GetHandle())
		}
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			return handles
		}
	}
}

func TestPeopleAreListedByHandleWhateverItsCase(t *testing.T) {
	w := newWorld(t)
	for _, handle := range []string{"Olga", "ben", "Cleo"} {
		w.known(handle).granted(noLimits(), "local")
	}
	bert := w.known("bert")
	w.known("Ärger_1")

	for _, size := range []int32{0, 1, 2, 5000} {
		equal(t, w.handles(&pb.ListPeopleRequest{GranteesOnly: true, PageSize: size}), []string{"ben", "Cleo", "Olga"})
	}
	equal(t, w.handles(&pb.ListPeopleRequest{GranteesOnly: true, StartingWith: "B"}), []string{"ben"})
	equal(t, w.handles(&pb.ListPeopleRequest{StartingWith: "B", PageSize: 1}), []string{"ben", "bert"})
	equal(t, w.handles(&pb.ListPeopleRequest{StartingWith: "a\u0308RGER_"}), []string{"Ärger_1"})
	for _, literal := range []string{"%", "_", `\`, "'; --"} {
		equal(t, w.handles(&pb.ListPeopleRequest{StartingWith: literal}), []string{})
	}
	equal(t, w.handles(&pb.ListPeopleRequest{Accounts: []string{bert.account}, Subjects: []string{"Olga", "BEN"}, PageSize: 1}), []string{"bert", "Olga"})
}

func TestPeopleWithOneHandleArePagedWithoutLoss(t *testing.T) {
	w := newWorld(t)
	req := &pb.AddPeopleRequest{}
	for _, subject := range []string{"a", "b", "c"} {
		req.People = append(req.People, &pb.NewPerson{Subject: subject, Handle: `Sam \u0000`})
	}
	must(t, errOf(w.operator().AddPeople(t.Context(), req)))
	equal(t, len(w.handles(&pb.ListPeopleRequest{PageSize: 1})), 3)
}

func TestAHandleComesFromTheOperatorElseTheTokenElseTheSubject(t *testing.T) {
	w := newWorld(t)
	add := func(handle string) *pb.Person {
		added, err := w.operator().AddPeople(t.Context(), &pb.AddPeopleRequest{People: []*pb.NewPerson{{Subject: "s-1", Handle: handle}}})
		must(t, err)
		return added.GetPeople()[0]
	}
	signIn := func(username string) string {
		return w.claiming(auth.Claims{Subject: "s-1", Username: username}).offered().GetAccount()
	}
	account := signIn("")
	equal(t, add("").GetHandle(), "s-1")
	signIn("ada")
	equal(t, add("").GetHandle(), "ada")
	signIn("line\nbreak")
	equal(t, add("").GetHandle(), "ada")
	equal(t, add("Ada L.").GetAccount(), account)
	signIn("ada2")
	equal(t, add("").GetHandle(), "Ada L.")
}

func TestSubjectsAreCaseSensitiveAndAUUIDIsItsOwnAccount(t *testing.T) {
	w := newWorld(t)
	const id = "0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c"
	equal(t, w.as(strings.ToUpper(id)).offered().GetAccount() == id, false)
	equal(t, w.as(id).offered().GetAccount(), id)
	equal(t, w.known("ada").account == w.known("Ada").account, false)

	// A subject that spells someone's account is not that person.
	ada := w.person("ada", noLimits(), "local")
	if offered, err := w.as(ada.account).ListOffered(t.Context(), &pb.ListOfferedRequest{}); err == nil {
		equal(t, len(offered.GetAssistants()), 0)
	}
	equal(t, w.as(ada.account).ask(question("local", "Hi")).started, nil)
}

func TestABadNameRefusesTheWholeList(t *testing.T) {
	w := newWorld(t)
	// No generated client would send text that is not UTF-8, so it goes as raw bytes.
	notUTF8 := &pb.NewPerson{Subject: "ben"}
	notUTF8.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 2, protowire.BytesType), []byte{0xff, 0xfe}))
	for _, c := range []struct {
		person        *pb.NewPerson
		reason, field string
	}{
		{&pb.NewPerson{}, "MALFORMED", "people[1].subject"},
		{&pb.NewPerson{Subject: "a\x00b"}, "MALFORMED", "people[1].subject"},
		{&pb.NewPerson{Subject: "ben", Handle: "a\x00b"}, "MALFORMED", "people[1].handle"},
		{&pb.NewPerson{Subject: "ben", Handle: "a\x1b[2J"}, "MALFORMED", "people[1].handle"},
		{&pb.NewPerson{Subject: "ben", Handle: strings.Repeat("x", 256)}, "TOO_LARGE", "people[1].handle"},
		{&pb.NewPerson{Subject: "ada", Handle: "Another"}, "MALFORMED", "people[1].handle"},
		{notUTF8, "MALFORMED", "people[1].handle"},
	} {
		_, err := w.operator().AddPeople(t.Context(), &pb.AddPeopleRequest{People: []*pb.NewPerson{{Subject: "ada", Handle: "Ada"}, c.person}})
		equal(t, refused(t, err, c.reason).field, c.field)
	}
	equal(t, w.handles(&pb.ListPeopleRequest{}), []string{})
}

func TestABadFilterOrPageIsRefusedWithItsField(t *testing.T) {
	w := newWorld(t)
	w.known("ada")
	w.known("ben")
	page, err := w.operator().ListPeople(t.Context(), &pb.ListPeopleRequest{PageSize: 1})
	must(t, err)
	good, err := base64.RawURLEncoding.DecodeString(page.GetNextPageToken())
	must(t, err)
	withNUL := base64.RawURLEncoding.EncodeToString([]byte(strings.Replace(string(good), "ada", `a\u0000`, 1)))

	cutShort := &pb.ListPeopleRequest{}
	cutShort.ProtoReflect().SetUnknown([]byte{0x0a, 0x7f})
	for _, c := range []struct {
		req   proto.Message
		field string
	}{
		{cutShort, "request"},
		{&pb.ListPeopleRequest{PageToken: "garbage"}, "page_token"},
		{&pb.ListPeopleRequest{PageToken: withNUL}, "page_token"},
		{&pb.ListPeopleRequest{PageSize: -1}, "page_size"},
		{&pb.ListPeopleRequest{StartingWith: "\x00"}, "starting_with"},
		{&pb.ListPeopleRequest{Subjects: []string{"\x00"}}, "subjects[0]"},
		{&pb.ListPeopleRequest{Accounts: []string{"ada"}}, "accounts[0]"},
		{&pb.ListFiguresRequest{PageToken: page.GetNextPageToken()}, "page_token"},
		{&pb.ListFiguresRequest{Month: "2026-13"}, "month"},
		{&pb.ListFiguresRequest{Month: "October"}, "month"},
		{&pb.ListFiguresRequest{Month: "2026-02-30"}, "month"},
		{&pb.ListFiguresRequest{Month: "0000-01"}, "month"},
		{&pb.ListFiguresRequest{Account: "ada"}, "account"},
		{&pb.ListFiguresRequest{Assistant: "\x00"}, "assistant"},
	} {
		method := strings.TrimSuffix(string(c.req.ProtoReflect().Descriptor().Name()), "Request")
		err := w.operator().Invoke(t.Context(), "/stipend.v1.AssistantOperator/"+method, c.req, &pb.GrantResponse{})
		equal(t, refused(t, err, "MALFORMED").field, c.field)
	}
}

func TestADeletedPersonLeavesNothingEvenWithAQuestionOnItsWay(t *testing.T) {
	w := newWorld(t)
	subject := uuid.NewString()
	ada, ben := w.person(subject, dailyTokens(90_000), "claude"), w.person("ben", noLimits(), "claude")
	ada.uses("claude", 1000, 200)
	ben.uses("claude", 1000, 200)
	release := w.pauses(800, 400)
	a := ada.begin(question("claude", "Hi"))
	equal(t, w.rowsWith(subject), 7)

	must(t, errOf(w.operator().DeletePerson(t.Context(), &pb.DeletePersonRequest{Account: ada.account})))
	equal(t, w.rowsWith(subject), 0)
	refused(t, errOf(w.operator().DeletePerson(t.Context(), &pb.DeletePersonRequest{Account: ada.account})), "NOT_FOUND")
	// They come back under the same account before the answer ends.
	equal(t, w.known(subject).account, ada.account)
	release()

	equal(t, a.rest().text, "Hello, world")
	must(t, a.err)
	equal(t, w.rowsWith(subject), 1)
	equal(t, w.sql("SELECT count(*) FROM holds"), 0)
	equal(t, ben.total(), [5]int64{1, 0, 1000, 200, 6000})
}
