package config

import (
	"path/filepath"

	"go.yaml.in/yaml/v4"
)

// applyDataFlag lets --data win over data_dir, and warns if that hides another directory.
func (d *decoder) applyDataFlag(p *Policy, root *yaml.Node) {
	if d.DataDir == "" {
		return
	}
	if !samePath(string(p.DataDir), d.DataDir) {
		d.warnf(d.child(root, "data_dir"), "data_dir is not used, since --data names %s: drop one of them", d.DataDir)
	}
	p.DataDir = Path(d.DataDir)
}

func samePath(a, b string) bool {
	absoluteA, errA := filepath.Abs(a)
	absoluteB, errB := filepath.Abs(b)
	return errA == nil && errB == nil && absoluteA == absoluteB
}
