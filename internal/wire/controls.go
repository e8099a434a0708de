package wire

import (
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/llm"
)

// ControlsFrom reads what a question says of its answer's form.
func ControlsFrom(req *pb.AskRequest) llm.Controls {
	return llm.Controls{
		Schema: req.GetResponseSchemaJson(), JSON: req.GetResponseJsonObject(), ToolChoice: req.GetToolChoice(),
		OneCall: req.ParallelToolCalls != nil && !req.GetParallelToolCalls(), StrictTools: req.GetStrictTools(),
		Temperature: req.Temperature, TopP: req.TopP, Stop: req.GetStop(), Seed: req.Seed,
	}
}

// ControlsOfTurn returns a question that has only what a turn says of that.
func ControlsOfTurn(req *pb.SendTurnRequest) *pb.AskRequest {
	return &pb.AskRequest{
		ResponseSchemaJson: req.GetResponseSchemaJson(), ResponseJsonObject: req.GetResponseJsonObject(), ToolChoice: req.GetToolChoice(),
		ParallelToolCalls: req.ParallelToolCalls, StrictTools: req.GetStrictTools(),
		Temperature: req.Temperature, TopP: req.TopP, Stop: req.GetStop(), Seed: req.Seed,
	}
}
