package console

import (
	"bytes"
	"html/template"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// converter knows no syntax that would hide text: neither HTML nor the definitions of link references.
var converter = goldmark.New(
	goldmark.WithParser(parser.NewParser(
		parser.WithBlockParsers(without(parser.DefaultBlockParsers(), parser.NewHTMLBlockParser())...),
		parser.WithInlineParsers(without(parser.DefaultInlineParsers(), parser.NewRawHTMLParser())...),
		parser.WithParagraphTransformers(util.Prioritized(wholeTables{extension.NewTableParagraphTransformer()}, 200)),
		parser.WithASTTransformers(util.Prioritized(extension.NewTableASTTransformer(), 0)),
	)),
	goldmark.WithExtensions(extension.Strikethrough, extension.TaskList, extension.Linkify),
	// Alignment is an attribute, since the content policy allows no inline style.
	goldmark.WithRendererOptions(html.WithHardWraps(), renderer.WithNodeRenderers(
		util.Prioritized(extension.NewTableHTMLRenderer(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)), 500))),
)

func without(parsers []util.PrioritizedValue, unwanted any) []util.PrioritizedValue {
	return slices.DeleteFunc(parsers, func(p util.PrioritizedValue) bool { return reflect.TypeOf(p.Value) == reflect.TypeOf(unwanted) })
}

// wholeTables leaves a table as text if a row has more cells than the header, since those would be dropped.
type wholeTables struct{ parser.ParagraphTransformer }

func (t wholeTables) Transform(node *ast.Paragraph, reader text.Reader, pc parser.Context) {
	columns := 0
	for _, segment := range node.Lines().Sliced(0, node.Lines().Len()) {
		line := bytes.TrimSpace(bytes.ReplaceAll(segment.Value(reader.Source()), []byte(`\|`), []byte("x")))
		cells := 1 + bytes.Count(bytes.TrimSuffix(bytes.TrimPrefix(line, []byte("|")), []byte("|")), []byte("|"))
		if columns > 0 && cells > columns {
			return
		}
		if columns == 0 && len(bytes.Trim(line, "|-: \t")) == 0 {
			columns = cells
		}
	}
	t.ParagraphTransformer.Transform(node, reader, pc)
}

// markdown renders a model's text. An image becomes a link, and a link to anything but the web or mail becomes text.
func markdown(source string) (template.HTML, error) {
	data := []byte(source)
	document := converter.Parser().Parse(text.NewReader(data))
	var links []ast.Node
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if kind := node.Kind(); entering && (kind == ast.KindImage || kind == ast.KindLink || kind == ast.KindAutoLink) {
			links = append(links, node)
		}
		if node.Parent() == document {
			node.SetAttributeString("dir", []byte("auto"))
		}
		return ast.WalkContinue, nil
	})
	for _, node := range links {
		makeSafe(node, data)
	}
	var out strings.Builder
	err := converter.Renderer().Render(&out, data, document)
	return template.HTML(out.String()), err
}

func makeSafe(node ast.Node, source []byte) {
	var safe bool
	var asText []byte
	switch n := node.(type) {
	case *ast.Image:
		link := ast.NewLink()
		if link.Destination = n.Destination; !n.HasChildren() {
			link.AppendChild(link, ast.NewString([]byte("An image")))
		}
		for n.HasChildren() {
			link.AppendChild(link, n.FirstChild())
		}
		n.Parent().ReplaceChild(n.Parent(), n, link)
		makeSafe(link, source)
		return
	case *ast.Link:
		safe, asText = leadsAway(n.Destination) && n.HasChildren(), slices.Concat([]byte("]("), n.Destination, []byte(")"))
		if !safe {
			n.Parent().InsertBefore(n.Parent(), n, ast.NewString([]byte("[")))
		}
	case *ast.AutoLink:
		safe, asText = n.AutoLinkType == ast.AutoLinkEmail || leadsAway(n.URL(source)), n.Label(source)
		if !safe && !bytes.Contains(asText, []byte("://")) { // such as <xs:element>
			asText = slices.Concat([]byte("<"), asText, []byte(">"))
		}
	}
	if safe {
		node.SetAttributeString("target", []byte("_blank"))
		node.SetAttributeString("rel", []byte("noopener noreferrer"))
		return
	}
	parent := node.Parent()
	for node.HasChildren() {
		parent.InsertBefore(parent, node, node.FirstChild())
	}
	parent.ReplaceChild(parent, node, ast.NewString(asText))
}

func leadsAway(destination []byte) bool {
	u, err := url.Parse(string(destination))
	return err == nil && (u.Scheme == "mailto" || u.Host != "" && (u.Scheme == "https" || u.Scheme == "http"))
}
