package server

import (
	"github.com/sluice/sluice/internal/database/webhooks"
	"github.com/sluice/sluice/internal/observe"
)

// openNotifier makes one wherever there is a database, since a reload may add notify.
func (s *Server) openNotifier() {
	s.notifier = webhooks.New(s.database, webhooks.Options{Endpoint: s.webhookEndpoint, Log: s.Log})
}

func (s *Server) webhookEndpoint() *webhooks.Endpoint {
	notify := s.enforcer.Current().Policy.Notify
	if notify == nil {
		return nil
	}
	return &webhooks.Endpoint{URL: notify.URL, Secret: notify.Secret.Reveal()}
}

// onThreshold is nil without a database.
func (s *Server) onThreshold() func(observe.Threshold) {
	if s.notifier == nil {
		return nil
	}
	return s.notifier.Note
}
