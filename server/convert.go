package server

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
)

// A function named ...From reads one of the API's messages; one named ...Of makes one.

// limitsFrom keeps a missing budget apart from one without limits.
func limitsFrom(l *pb.Limits) *budget.Limits {
	if l == nil {
		return nil
	}
	return &budget.Limits{
		DailyCostMicros: l.DailyCostMicros, MonthlyCostMicros: l.MonthlyCostMicros,
		DailyTokens: l.DailyTokens, MonthlyTokens: l.MonthlyTokens,
	}
}

func limitsOf(l budget.Limits) *pb.Limits {
	return &pb.Limits{
		DailyCostMicros: l.DailyCostMicros, MonthlyCostMicros: l.MonthlyCostMicros,
		DailyTokens: l.DailyTokens, MonthlyTokens: l.MonthlyTokens,
	}
}

func sizeLimitsOf(l llm.Limits) *pb.SizeLimits {
	return &pb.SizeLimits{
		MaxRequestBytes: gate.MaxQuestion, MaxCharacters: int32(l.Characters), MaxParts: int32(l.Parts), MaxTools: int32(l.Tools), MaxJsonDepth: int32(l.Depth),
		ImageTypes: l.ImageTypes, MaxImages: int32(l.Images), MaxImageBytes: int32(l.ImageBytes),
		MaxImageSide: unlessZero(int32(l.Side)), MaxImagePixels: unlessZero(int32(l.Pixels)),
		ManyImages: unlessZero(int32(l.Many)), MaxSideWithManyImages: unlessZero(int32(l.SideOfMany)), MaxProviderBytes: unlessZero(int32(l.RequestBytes)),
		MaxFileBytes: int32(l.FileBytes), MaxFiles: int32(l.Files), MaxAudioSeconds: int32(l.AudioSeconds), MaxInputs: int32(l.Inputs),
	}
}

// unlessZero leaves zero unset.
func unlessZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func figuresOf(r figures.Row) *pb.Figures {
	f := &pb.Figures{
		Handle: r.Handle, Assistant: r.Assistant, Period: r.Period,
		Requests: r.Requests, EstimatedRequests: r.EstimatedRequests, CostMicros: r.CostMicros,
		InputTokens: r.InputTokens, OutputTokens: r.OutputTokens,
		CachedTokens: r.CachedTokens, CacheWriteTokens: r.CacheWriteTokens, ReasoningTokens: r.ReasoningTokens,
	}
	if r.Assistant != "" { // a total is no one's
		f.Account = r.Account.String()
	}
	return f
}

// timestampOf leaves the zero time unset.
func timestampOf(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// timeFrom returns nil for an unset timestamp. The field is the request's that has it.
func timeFrom(t *timestamppb.Timestamp, field string) (*time.Time, error) {
	if t == nil {
		return nil, nil
	}
	if !t.IsValid() {
		return nil, refusal.New(refusal.Malformed, "This is not a time from the years 1 to 9999. Its seconds count from 1970.").At("%s", field)
	}
	return new(t.AsTime()), nil
}

// each converts a list.
func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
