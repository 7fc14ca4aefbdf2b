package rules

import (
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/policy/config"
)

// FailureMode is a policy's failure mode as the engine takes it.
func FailureMode(mode config.FailureMode) engine.FailureMode {
	switch mode {
	case config.FailOpen:
		return engine.FailOpen
	case config.FailClosed:
		return engine.FailClosed
	}
	return engine.FailLocal
}

// Instances is a policy's number of instances as the engine takes it.
func Instances(instances config.Instances) int {
	if instances.Auto {
		return engine.AutoInstances
	}
	return instances.Count
}
