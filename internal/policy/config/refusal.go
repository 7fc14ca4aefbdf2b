package config

import (
	"net/http"
	"regexp"

	"go.yaml.in/yaml/v4"
)

// Refusal is a rule's own reply to a request that is over one of its limits.
type Refusal struct {
	Status  int    `key:"status" default:"429" min:"400" max:"599" doc:"The HTTP status, from 400."`
	Code    string `key:"code" default:"RATE_LIMIT_EXCEEDED" doc:"What programs read in error.code."`
	Message string `key:"message" doc:"Replaces the policy's message. {retry_after}, {limit} and {window} are expanded."`
}

// maxRefusalMessage keeps a refusal small enough for the header in which nginx gets it.
const maxRefusalMessage = 500

var codePattern = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,64}$`)

func (r *Refusal) check(d *decoder, n *yaml.Node) {
	if r.Code != "" && !codePattern.MatchString(r.Code) {
		d.errorf(d.at(n, "code"), "code is a word for programs; write up to 64 letters, digits and underscores, such as QUOTA_SPENT")
	}
	if len(r.Message) > maxRefusalMessage {
		d.errorf(d.at(n, "message"), "message has %d bytes; write at most %d", len(r.Message), maxRefusalMessage)
	}
}

// hasOwnStatus reports whether the rule refuses with another status than 429.
func (r *Rule) hasOwnStatus() bool {
	return r.Refusal != nil && r.Refusal.Status != http.StatusTooManyRequests
}
