package openai

import (
	"slices"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

// detailBodies names the key that holds the content of each type of detail.
// Details are OpenRouter's form for the signed reasoning of the models behind it.
var detailBodies = map[string]string{
	"reasoning.text":      "text",
	"reasoning.summary":   "summary",
	"reasoning.encrypted": "data",
}

// sanitizeDetails rebuilds a list of details from the known types and keys.
func sanitizeDetails(list rawjson.Value) []object {
	var kept []object
	for item := range list.Items() {
		body, known := detailBodies[string(item.Get("type").Word())]
		if !known {
			continue
		}
		fields := item.Strings("type", "id", "format", "signature", body)
		if index, ok := item.Get("index").Int(); ok {
			fields["index"] = index
		}
		kept = append(kept, fields)
	}
	return kept
}

// detail is a detail that streams in pieces.
type detail struct {
	kind, id, format, signature string
	index                       int64
	body                        rawjson.Text
}

// details joins the pieces of a stream's details.
type details []*detail

// add takes one piece. If visible, its text is also the visible reasoning.
func (ds *details) add(acc *llm.Accumulator, piece rawjson.Value, visible bool) {
	kind := piece.Get("type")
	body, known := detailBodies[string(kind.Word())]
	if !known {
		return
	}
	index, _ := piece.Get("index").Int()
	content, encrypted := piece.Get(body), body == "data"
	d := ds.find(kind, index)
	// An encrypted detail comes whole, and a signature ends its text.
	if d == nil || content.HasText() && (encrypted || d.signature != "" && d.body.Len() > 0) {
		if !acc.Reserve() {
			return
		}
		d = &detail{kind: kind.String(), index: index}
		*ds = append(*ds, d)
	}
	if visible && !encrypted {
		acc.Reasoning(&d.body, content)
	} else {
		acc.Retain(d.body.Add(content))
	}
	fill := func(field *string, key string) {
		if *field == "" {
			*field = acc.Retain(piece.Get(key).String())
		}
	}
	fill(&d.id, "id")
	fill(&d.format, "format")
	fill(&d.signature, "signature")
}

func (ds *details) find(kind rawjson.Value, index int64) *detail {
	for _, d := range slices.Backward(*ds) {
		if d.index == index && kind.Is(d.kind) {
			return d
		}
	}
	return nil
}

func (ds *details) objects() []object {
	list := make([]object, len(*ds))
	for i, d := range *ds {
		list[i] = object{"type": d.kind, "index": d.index, detailBodies[d.kind]: d.body.String()}
		list[i].SetText("id", d.id)
		list[i].SetText("format", d.format)
		list[i].SetText("signature", d.signature)
	}
	return list
}
