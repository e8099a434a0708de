package tracing

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stipend/stipend/internal/weburl"
)

var samplers = []string{"always_on", "always_off", "traceidratio", "parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio"}

// Collector returns the host that the OTEL_ settings send traces to, which is empty if they ask for none.
// It refuses those that OpenTelemetry would replace by a default: another address, or tracing everything.
func Collector(settings map[string]string) (string, error) {
	exporters := strings.ToLower(settings["OTEL_TRACES_EXPORTER"])
	name, endpoint := exporterSetting(settings, "ENDPOINT")
	if strings.EqualFold(settings["OTEL_SDK_DISABLED"], "true") || exporters == "none" || exporters+endpoint == "" {
		return "", nil
	}
	if exporters != "" && exporters != "otlp" {
		return "", fmt.Errorf("OTEL_TRACES_EXPORTER is %.40q, and can be otlp or none", exporters)
	}
	address := weburl.Parse(cmp.Or(endpoint, "http://localhost"))
	if address == nil {
		return "", fmt.Errorf("%s must be a URL, such as http://collector:4318", name)
	}
	if name, protocol := exporterSetting(settings, "PROTOCOL"); !slices.Contains([]string{"", "http/protobuf", "grpc"}, protocol) {
		return "", fmt.Errorf("%s is %.40q, and can be http/protobuf or grpc", name, protocol)
	}
	sampler, share := strings.ToLower(settings["OTEL_TRACES_SAMPLER"]), settings["OTEL_TRACES_SAMPLER_ARG"]
	if sampler != "" && !slices.Contains(samplers, sampler) {
		return "", fmt.Errorf("OTEL_TRACES_SAMPLER is %.40q, and can be %s", sampler, strings.Join(samplers, ", "))
	}
	ratio, err := strconv.ParseFloat(cmp.Or(share, "1"), 64)
	if valid := err == nil && ratio >= 0 && ratio <= 1; !valid && strings.HasSuffix(sampler, "ratio") {
		return "", fmt.Errorf("OTEL_TRACES_SAMPLER_ARG is %.40q, and must be a number from 0 to 1, such as 0.05", share)
	}
	return address.Host, nil
}

// exporterSetting returns the one for traces, or else the one for all signals.
func exporterSetting(settings map[string]string, suffix string) (name, value string) {
	if name = "OTEL_EXPORTER_OTLP_TRACES_" + suffix; settings[name] == "" {
		name = "OTEL_EXPORTER_OTLP_" + suffix
	}
	return name, settings[name]
}
