package server

import (
	"context"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/alerts"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/paging"
)

func (s *Server) listAlerts(ctx context.Context, _ *gate.Call, req *pb.ListAlertsRequest) (*pb.ListAlertsResponse, error) {
	rows, next, err := alerts.List(ctx, s.config.DB, paging.Request{Size: int(req.GetPageSize()), Token: req.GetPageToken()})
	return &pb.ListAlertsResponse{Alerts: each(rows, alertOf), NextPageToken: next, WebhookHost: s.config.WebhookHost}, err
}

func alertOf(a alerts.Stored) *pb.Alert {
	alert := &pb.Alert{Id: a.ID.String(), BodyJson: a.Body, RaisedAt: timestampOf(a.RaisedAt), Attempts: a.Attempts, Result: a.Result}
	if a.DeliveredAt != nil {
		alert.DeliveredAt = timestampOf(*a.DeliveredAt)
	}
	if a.DueAt != nil {
		alert.NextAttemptAt = timestampOf(*a.DueAt)
	}
	return alert
}
