package diag

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"syscall"

	"github.com/cockroachdb/errors"
)

// maxCauses bounds the walk of a cause chain, which a host may have made cyclic.
const maxCauses = 32

// An Error is a failure with a name. Its fields are safe to log and to store.
type Error struct {
	Code   Code   `json:"code"`
	Detail string `json:"detail,omitempty"` // what is particular to this failure
	Hint   string `json:"hint"`             // what to do about it

	cause error
}

// New returns an error with the given code. The detail may hold counts, names
// and positions, but never history text, a key or a provider's words.
func New(code Code, detail string, args ...any) *Error {
	return &Error{Code: code, Detail: Printable(fmt.Sprintf(detail, args...)), Hint: code.Entry().Hint}
}

// Wrap is [New] with a cause. Of the cause's text, only the operating system's
// reason, such as "no space left on device", joins the detail.
func Wrap(cause error, code Code, detail string, args ...any) *Error {
	e := New(code, detail, args...)
	e.cause = errors.WithStackDepth(cause, 1)
	if errno, ok := find[syscall.Errno](cause); ok {
		e.Detail = join(e.Detail, errno.Error())
	}
	return e
}

// WithHint replaces the catalogue's hint with a more exact one, and returns e.
func (e *Error) WithHint(hint string, args ...any) *Error {
	e.Hint = Printable(fmt.Sprintf(hint, args...))
	return e
}

func (e *Error) Error() string { return join(e.Code.Error(), e.Detail) }

// ErrorHint lets errors.GetAllHints of cockroachdb/errors see the hint.
func (e *Error) ErrorHint() string { return e.Hint }

// Unwrap returns the cause, whose text is not safe to log.
func (e *Error) Unwrap() error { return e.cause }

// Is matches by code, so a match survives wrapping and serialisation.
func (e *Error) Is(target error) bool {
	code, ok := named(target)
	return ok && code == e.Code
}

// Of returns the outermost diagnostic in err's chain. A context's error becomes
// [Cancelled], and any other error with no catalogue code becomes [Internal].
// For nil it returns a nil *Error, which is not a nil error: test err first.
func Of(err error) *Error { return Or(err, Internal) }

// Or is [Of] with the code to use for an error that has none.
func Or(err error, fallback Code) *Error {
	if err == nil {
		return nil
	}
	for cause := range causes(err) {
		code, ok := named(cause)
		if e, full := cause.(*Error); full && code.Known() { //nolint:errorlint // causes walks the chain
			return e
		}
		if ok && code.Known() {
			return Wrap(err, code, "")
		}
		if cause == context.Canceled || cause == context.DeadlineExceeded { //nolint:errorlint // as above
			return Wrap(err, Cancelled, "")
		}
	}
	return Wrap(err, fallback, "")
}

// CodeOf returns the code of Of(err), or "" if err is nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	return Of(err).Code
}

func named(err error) (Code, bool) {
	switch e := err.(type) { //nolint:errorlint // looks at one link of a chain
	case *Error:
		return e.Code, true
	case Code:
		return e, true
	}
	return "", false
}

func find[T error](err error) (found T, ok bool) {
	for cause := range causes(err) {
		if found, ok = cause.(T); ok { //nolint:errorlint // causes walks the chain
			break
		}
	}
	return found, ok
}

// causes yields err and what it wraps, outermost first.
func causes(err error) iter.Seq[error] {
	return func(yield func(error) bool) {
		queue := []error{err}
		for i := range maxCauses {
			if i == len(queue) || !yield(queue[i]) {
				return
			}
			if joined, ok := queue[i].(interface{ Unwrap() []error }); ok {
				queue = append(queue, joined.Unwrap()...)
			} else if cause := errors.UnwrapOnce(queue[i]); cause != nil {
				queue = append(queue, cause)
			}
		}
	}
}

func join(a, b string) string {
	if a == "" || b == "" {
		return cmp.Or(a, b)
	}
	return a + ": " + b
}
