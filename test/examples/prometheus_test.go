//go:build unix

package examples_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

const (
	rulesFile     = "deploy/prometheus/alerts.yaml"
	ruleTestsFile = "deploy/prometheus/alerts_test.yaml"
)

var (
	// selectorPattern matches a metric and its labels, in a rule or on /metrics.
	selectorPattern = regexp.MustCompile(`\b((?:stipend|process)[_:][\w:]+)(?:\{([^}]*)\})?`)
	matcherPattern  = regexp.MustCompile(`(\w+)\s*[=!]~?=?\s*"([^"]*)"`)
	// labelUsePattern matches the labels that a rule groups or joins by, or shows.
	labelUsePattern = regexp.MustCompile(`\b(?:by|on|without|ignoring) \(([^)]*)\)|\$labels\.(\w+)`)
)

type prometheusRule struct {
	Record, Alert, Expr string
	Labels, Annotations map[string]string
}

func prometheusRules(t *testing.T) (rules []prometheusRule) {
	var file struct {
		Groups []struct{ Rules []prometheusRule }
	}
	must(t, yaml.Unmarshal(readFile(t, rulesFile), &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatal("no rules were found")
	}
	return rules
}

func TestTheAlertRulesPassPromtool(t *testing.T) {
	promtool := rig.Need(t, "promtool")
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", rulesFile}, {"test", "rules", ruleTestsFile}} {
		cmd := exec.CommandContext(t.Context(), promtool, args...)
		cmd.Dir = "../.."
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args[0], err, output)
		}
	}
}

func TestEachAlertHasASeverityASummaryAndACaseThatFires(t *testing.T) {
	cases := string(readFile(t, ruleTestsFile))
	for _, rule := range prometheusRules(t) {
		if rule.Alert == "" {
			continue
		}
		if !slices.Contains([]string{"warning", "critical"}, rule.Labels["severity"]) || rule.Annotations["summary"] == "" {
			t.Errorf("%s lacks a severity or a summary", rule.Alert)
		}
		if !strings.Contains(cases, `{alertname="`+rule.Alert+`"}`) {
			t.Errorf("no case has %s fire", rule.Alert)
		}
	}
}

// labelValues is the values that each of a metric's labels can have.
type labelValues map[string][]string

// exposedMetrics returns the metrics of a replica that has answered a question.
func exposedMetrics(t *testing.T) map[string]labelValues {
	s := serve(t, func(c *fakeprovider.Call) { c.Answer(fakeprovider.Usage{Input: 5, Output: 1}, "Hello.") })
	_, err := rig.Enrol(s.ctx, s.conn, "ada", &pb.Limits{}, "claude")
	must(t, err)
	must(t, rig.Ask(rig.Bearing(s.ctx, rig.Token("ada")), s.conn, rig.Question("claude", "Hi", 300)).Rest().Err)
	page, err := s.Get(s.ctx, "/metrics")
	must(t, err)

	exposed := map[string]labelValues{}
	for _, series := range selectorPattern.FindAllStringSubmatch(page, -1) {
		if exposed[series[1]] == nil {
			exposed[series[1]] = labelValues{"job": {"stipend"}, "instance": nil} // which Prometheus adds
		}
		for _, pair := range matcherPattern.FindAllStringSubmatch(series[2], -1) {
			exposed[series[1]][pair[1]] = append(exposed[series[1]][pair[1]], pair[2])
		}
	}
	// These two have a series for a failure only once it has happened.
	failures := []string{"CANCELLED", "INTERNAL"}
	for reason := range pb.ErrorReason_value {
		failures = append(failures, strings.TrimPrefix(reason, "ERROR_REASON_"))
	}
	for _, name := range []string{"stipend_calls_total", "stipend_questions_total"} {
		if !slices.Contains(exposed[name]["outcome"], "OK") {
			t.Fatalf("%s has no outcome OK:\n%s", name, page)
		}
		exposed[name]["outcome"] = append(exposed[name]["outcome"], failures...)
	}
	return exposed
}

func TestTheAlertRulesNameOnlyWhatTheBinaryExposes(t *testing.T) {
	exposed := exposedMetrics(t)
	for _, rule := range prometheusRules(t) {
		name := rule.Alert + rule.Record
		selectors := selectorPattern.FindAllStringSubmatch(rule.Expr, -1)
		for _, selector := range selectors {
			metric := selector[1]
			if exposed[metric] == nil {
				t.Fatalf("%s: there is no metric %s", name, metric)
			}
			for _, matcher := range matcherPattern.FindAllStringSubmatch(selector[2], -1) {
				for value := range strings.SplitSeq(matcher[2], "|") {
					if !slices.Contains(exposed[metric][matcher[1]], value) {
						t.Errorf("%s: %s never has %s=%q", name, metric, matcher[1], value)
					}
				}
			}
			for _, use := range labelUsePattern.FindAllStringSubmatch(rule.Expr+rule.Annotations["summary"], -1) {
				for label := range strings.SplitSeq(use[1]+use[2], ", ") {
					if _, has := exposed[metric][label]; !has {
						t.Errorf("%s: %s has no label %s", name, metric, label)
					}
				}
			}
		}
		if rule.Record != "" { // each keeps the labels of its first metric
			exposed[rule.Record] = exposed[selectors[0][1]]
		}
	}
}
