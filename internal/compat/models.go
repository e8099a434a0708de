package compat

import (
	"context"
	"slices"
	"time"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/internal/refusal"
)

// offered returns the caller's assistants. Anthropic's clients have a use only for those that chat.
func (x *exchange) offered(ctx context.Context) (own assistants.Standing, grants []assistants.Grant, err error) {
	err = x.DB.WhileUp(ctx, func(ctx context.Context) (err error) {
		own, err = x.Assistants.OwnStanding(ctx, x.call.Person)
		grants = slices.DeleteFunc(own.Offered(), func(g assistants.Grant) bool { return x.anthropic && !g.Assistant.Chats() })
		return err
	})
	return own, grants, err
}

func (x *exchange) listModels(ctx context.Context) error {
	own, grants, err := x.offered(ctx)
	if err != nil {
		return err
	}
	models := []obj{}
	for _, g := range grants {
		models = append(models, x.model(g.Assistant, own))
	}
	list := obj{"object": "list", "data": models}
	if x.anthropic {
		if list = (obj{"data": models, "has_more": false, "first_id": nil, "last_id": nil}); len(grants) > 0 {
			list["first_id"], list["last_id"] = grants[0].ID, grants[len(grants)-1].ID
		}
	}
	x.out.json().object(list)
	return nil
}

func (x *exchange) getModel(ctx context.Context) error {
	own, grants, err := x.offered(ctx)
	if err != nil {
		return err
	}
	name := x.request.PathValue("model")
	found := slices.DeleteFunc(slices.Clone(grants), func(g assistants.Grant) bool { return g.ID != name })
	if len(found) == 0 {
		found = slices.DeleteFunc(grants, func(g assistants.Grant) bool { return g.Assistant.Endpoint.Model != name })
	}
	if len(found) != 1 {
		return refusal.New(refusal.NotFound, "You have no one assistant of that name. /v1/models lists yours.").At("model")
	}
	x.out.json().object(x.model(found[0].Assistant, own))
	return nil
}

// consentTo has what an app needs to ask for the person's agreement to an assistant.
func consentTo(a *assistants.Assistant, own assistants.Standing) obj {
	return obj{
		"id": a.ID, "name": a.Name, "kind": a.Endpoint.Job.String(), "model": a.Endpoint.Model,
		"provider": a.Provider, "host": a.Host(), "privacy_url": a.PrivacyURL, "agreed": !own.AgreedAt(a.Host()).IsZero(),
	}
}

func (x *exchange) model(a *assistants.Assistant, own assistants.Standing) obj {
	ours, fallbacks := consentTo(a, own), []obj{}
	for _, fallback := range a.Fallbacks() {
		fallbacks = append(fallbacks, consentTo(fallback, own))
	}
	ours["fallbacks"] = fallbacks
	// A model's date is not known.
	if x.anthropic {
		return obj{"id": a.ID, "type": "model", "display_name": a.Name, "created_at": time.Unix(0, 0).UTC().Format(time.RFC3339), "stipend": ours}
	}
	return obj{"id": a.ID, "object": "model", "created": int64(0), "owned_by": a.Provider, "stipend": ours}
}
