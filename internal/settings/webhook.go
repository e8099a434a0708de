package settings

import (
	"strings"

	"github.com/stipend/stipend/internal/alerts"
)

func readWebhook(r *reader) *alerts.Webhook {
	const urlName, secretName = "STIPEND_WEBHOOK_URL", "STIPEND_WEBHOOK_SECRET"
	url, secret := r.checkURL(urlName, r.secret(urlName)), r.secret(secretName)
	switch {
	case strings.Contains(url, " "):
		r.fault(urlName, "write one URL, without spaces")
	case url == "" && secret != "":
		r.warn(secretName + " is set without " + urlName + ", so no alerts are sent.")
	case url != "" && secret == "":
		r.fault(secretName, "%s needs it; `echo whsec_$(openssl rand -base64 32)` makes one", urlName)
	case url != "":
		webhook, err := alerts.NewWebhook(url, secret)
		if err != nil {
			r.fault(secretName, "%v", err)
		}
		return webhook
	}
	return nil
}
