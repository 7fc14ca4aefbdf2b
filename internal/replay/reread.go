package replay

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/sluice/sluice/internal/replay/accesslog"
)

// rereadable makes each input give the same bytes twice. A pipe is copied to a
// temporary file, which remove deletes; a file that grows is read to its present end.
func rereadable(inputs []accesslog.Input) (_ []accesslog.Input, remove func(), err error) {
	var copies []*os.File
	remove = func() {
		for _, f := range copies {
			_ = f.Close()
			_ = os.Remove(f.Name())
		}
	}
	inputs = slices.Clone(inputs)
	for i, in := range inputs {
		if !in.Once {
			inputs[i].Open = func() (io.ReadCloser, error) {
				f, err := in.Open()
				return struct {
					io.Reader
					io.Closer
				}{io.LimitReader(f, in.Size), f}, err
			}
			continue
		}
		f, err := os.CreateTemp("", "sluice-replay-")
		var size int64
		if err == nil {
			copies = append(copies, f)
			// Where an open file can be deleted, not even an interrupt leaves the copy behind.
			_ = os.Remove(f.Name())
			size, err = copyInput(f, in)
		}
		if err != nil {
			return nil, remove, fmt.Errorf("cannot keep %s for a second reading: %w", in.Name, err)
		}
		inputs[i] = accesslog.Input{Name: in.Name, Size: size, Open: func() (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(f, 0, size)), nil
		}}
	}
	return inputs, remove, nil
}

func copyInput(w io.Writer, in accesslog.Input) (int64, error) {
	r, err := in.Open()
	if err != nil {
		return 0, err
	}
	defer r.Close()
	return io.Copy(w, r)
}
