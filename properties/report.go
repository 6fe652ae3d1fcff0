package properties

import (
	"github.com/cockroachdb/errors"
)

// A report lists what an implementation got wrong.
type report struct{ faults []error }

// expect notes a fault unless ok, and returns ok.
func (r *report) expect(ok bool, otherwise string, args ...any) bool {
	if !ok {
		r.faults = append(r.faults, errors.Newf(otherwise, args...))
	}
	return ok
}

// succeeded notes that a step failed, unless err is nil.
func (r *report) succeeded(err error, step string) bool {
	return r.expect(err == nil, "%s: %v", step, err)
}

func (r *report) err() error { return errors.Join(r.faults...) }
