package config

// Log says what is logged besides Sluice's own messages.
type Log struct {
	Requests LoggedRequests `key:"requests" default:"none" enum:"none refused all" doc:"Which requests get a line of JSON on standard output."`
}

// LoggedRequests says which requests the request log has.
type LoggedRequests string

// The choices of requests to log.
const (
	LogNone    LoggedRequests = "none"
	LogRefused LoggedRequests = "refused"
	LogAll     LoggedRequests = "all"
)
