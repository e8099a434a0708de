package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/llm"
)

func (a *app) setupCommand() *cobra.Command {
	return a.operatorCommand(&cobra.Command{
		Use:   "setup",
		Short: "Show the assistants that the running service sets",
		Args:  cobra.NoArgs,
	}, func(o operator, _ []string) error {
		setUp, err := o.setUp()
		if err != nil {
			return err
		}
		rows := [][]string{{"ID", "NAME", "PROTOCOL", "HOST", "MODEL", "IMAGES", "EFFORT", "MAX EFFORT", "INPUT", "OUTPUT", "KIND", "FILES", "FALLBACKS", "STATE"}}
		for _, s := range setUp.GetAssistants() {
			input, output := cmp.Or(s.GetPriceInput(), "-"), cmp.Or(s.GetPriceOutput(), "-")
			if s.GetPriceMinute() != "" {
				input, output = s.GetPriceMinute()+" a minute", "-"
			} else if s.GetPriceAudio() != "" {
				input += " (audio " + s.GetPriceAudio() + ")"
			}
			rows = append(rows, []string{
				s.GetId(), s.GetName(), s.GetProtocol(), s.GetHost(), s.GetModel(), yesOrNo(s.GetImages()),
				cmp.Or(llm.Effort(s.GetEffort()).String(), "-"), cmp.Or(llm.Effort(s.GetMaxEffort()).String(), "-"),
				input, output, cmp.Or(s.GetKind(), "chat"), cmp.Or(strings.Join(s.GetFileTypes(), " "), "-"),
				cmp.Or(strings.Join(s.GetFallbacks(), ","), "-"), stateOf(s),
			})
		}
		return o.print(setUp, append(rows, []string{
			fmt.Sprintf("Prices are in %s per million tokens. People with a grant: %s.", setUp.GetCurrency(), amount.Count(setUp.GetPeople())),
		}))
	})
}

func stateOf(s *pb.AssistantSetUp) string {
	switch h := s.GetHealth(); {
	case s.GetPaused():
		return "paused"
	case h.GetFailing():
		return "failing: " + h.GetCause() + "; next try " + formatTime(h.GetRetryAt())
	case h.GetFailingKeys() > 0:
		return fmt.Sprintf("%d of %d keys failing: %s", h.GetFailingKeys(), h.GetKeys(), h.GetCause())
	}
	return "ok"
}
