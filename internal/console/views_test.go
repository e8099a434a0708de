package console

import (
	"strings"
	"testing"
)

func TestMarkdownHidesNoTextAndRunsNone(t *testing.T) {
	for source, want := range map[string]string{
		"**bold** `a<b`":                         "<p><strong>bold</strong> <code>a&lt;b</code></p>",
		"<script>alert(1)</script>":              "<p>&lt;script&gt;alert(1)&lt;/script&gt;</p>",
		"git checkout <branch>, List<String>":    "<p>git checkout &lt;branch&gt;, List&lt;String&gt;</p>",
		"<answer>\nyes\n</answer><!-- no -->":    "<p>&lt;answer&gt;<br>yes<br>&lt;/answer&gt;&lt;!-- no --&gt;</p>",
		"<xs:element>":                           "<p>&lt;xs:element&gt;</p>",
		"[1]: Smith":                             "<p>[1]: Smith</p>",
		"![a *cat*](https://x.test/cat.png)":     `<p><a href="https://x.test/cat.png">a <em>cat</em></a></p>`,
		"[here](javascript:alert(1))":            "<p>[here](javascript:alert(1))</p>",
		"handlers[i](x)":                         "<p>handlers[i](x)</p>",
		"[here](/console/figures.csv)":           "<p>[here](/console/figures.csv)</p>",
		"<javascript:alert(1)>":                  "<p>&lt;javascript:alert(1)&gt;</p>",
		"[here](https://x.test/)":                `<p><a href="https://x.test/">here</a></p>`,
		"See https://x.test/a.":                  `<p>See <a href="https://x.test/a">https://x.test/a</a>.</p>`,
		"| a |\n| -: |\n| 1 |":                   `<table><thead><tr><th align="right">a</th></tr></thead><tbody><tr><td align="right">1</td></tr></tbody></table>`,
		"| a | b |\n| - | - |\n| 1 | x | lost |": "<p>| a | b |<br>| - | - |<br>| 1 | x | lost |</p>",
	} {
		html, err := markdown(source)
		got := strings.NewReplacer(` dir="auto"`, "", ` target="_blank" rel="noopener noreferrer"`, "", "\n", "").Replace(string(html))
		if err != nil || got != want || strings.Count(string(html), "<a ") != strings.Count(string(html), "noopener") {
			t.Errorf("%s gave %s (%v), want %s", source, html, err, want)
		}
	}
}

func TestAmountsAreShortButNeverLookLikeNothing(t *testing.T) {
	for _, c := range [][2]string{
		{units{"USD"}.money(0), "$0.00"},
		{units{"USD"}.money(125), "$0.000125"},
		{units{"EUR"}.money(1_234_565_000), "€1,234.57"},
		{units{"CHF"}.money(2_500_000), "CHF\u00a02.50"},
		{short(9_999), "9,999"}, {short(12_540), "12.5k"}, {short(999_999), "1M"}, {short(200_000_000), "200M"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestAGaugeTellsItsTrueShareAndFitsItsBar(t *testing.T) {
	for used := range int64(500) {
		if g := newGauge("", used, 100, short); g.Percent() != used || g.Length() != min(used, 100) {
			t.Errorf("%d of 100 is %d%%, with a bar of %d%%", used, g.Percent(), g.Length())
		}
	}
}
