// Package weburl reads the URLs that operators type.
package weburl

import "net/url"

// Parse returns nil unless the text is an http or https URL with a host.
func Parse(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil
	}
	return u
}
