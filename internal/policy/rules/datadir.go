package rules

import (
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/store/file"
	"github.com/sluice/sluice/internal/store/memory"
)

// openMemory opens the store in this process. With a data directory, its counts
// are loaded from there, and saved there until closeData.
func (e *Enforcer) openMemory(p *config.Policy) (*memory.Store, error) {
	options := memory.Options{MaxBytes: int64(p.Store.MaxMemory)}
	var counts *file.Store
	var err error
	switch {
	case p.DataDir == "":
		return memory.New(options), nil
	case e.options.DataDir != nil:
		counts, err = file.Open(e.options.DataDir, options, e.options.Logger)
	default:
		counts, err = file.LockAndOpen(string(p.DataDir), options, e.options.Logger)
	}
	if err != nil {
		return nil, err
	}
	e.closeData = counts.Close
	return counts.Memory(), nil
}
