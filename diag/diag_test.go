package diag_test

import (
	"context"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/go-json-experiment/json"

	"github.com/compactx/compactx/diag"
)

func TestCatalogueEntriesAreWholeAndDistinct(t *testing.T) {
	kebab := regexp.MustCompile(`^[a-z]+(-[a-z]+)*$`)
	seen := map[string]bool{}
	for _, e := range diag.Catalogue() {
		if !kebab.MatchString(string(e.Code)) || e.Class == "" || e.Message == "" || e.Hint == "" || seen[string(e.Code)] || seen[e.Message] {
			t.Errorf("%+v", e)
		}
		seen[string(e.Code)], seen[e.Message] = true, true
	}
}

type loop struct{}

func (loop) Error() string   { return "loop" }
func (l loop) Unwrap() error { return l }

func TestOfFindsTheOutermostCode(t *testing.T) {
	busy := diag.New(diag.Busy, "")
	for name, c := range map[string]struct {
		err  error
		want diag.Code
	}{
		"nil":          {nil, ""},
		"wrapped":      {fmt.Errorf("a: %w", errors.Wrap(busy, "b")), diag.Busy},
		"joined":       {errors.Join(errors.New("other"), busy), diag.Busy},
		"outermost":    {diag.Wrap(busy, diag.CommitUnknown, ""), diag.CommitUnknown},
		"bare code":    {diag.SourceChanged, diag.SourceChanged},
		"deadline":     {errors.Wrap(context.DeadlineExceeded, "call"), diag.Cancelled},
		"unnamed":      {errors.New("other"), diag.Internal},
		"unknown code": {diag.New("from-a-host", "its words"), diag.Internal},
		"cyclic":       {loop{}, diag.Internal},
	} {
		if got := diag.CodeOf(c.err); got != c.want {
			t.Errorf("%s: got %q, want %q", name, string(got), string(c.want))
		}
	}
}

func TestErrorShowsNothingOfItsCauseButTheSystemsReason(t *testing.T) {
	cause := &fs.PathError{Op: "write", Path: "SECRET", Err: syscall.ENOSPC}
	err := diag.Wrap(cause, diag.WriteFailed, "file %d", 3)
	if text := fmt.Sprintf("%v %+v", err, err); strings.Contains(text, "SECRET") || !strings.Contains(text, "file 3: no space left") {
		t.Error(text)
	}
	if !errors.Is(err, cause) || errors.FlattenHints(err) != diag.WriteFailed.Entry().Hint {
		t.Errorf("the cause or the hint is out of reach: %q", errors.FlattenHints(err))
	}
}

func TestCodeSurvivesSerialisation(t *testing.T) {
	data, err := json.Marshal(diag.New(diag.CallLimit, "17 of 16"))
	var decoded diag.Error
	if err := errors.Join(err, json.Unmarshal(data, &decoded)); err != nil {
		t.Fatal(err)
	}
	if !errors.Is(&decoded, diag.CallLimit) || errors.Is(&decoded, diag.Busy) {
		t.Errorf("%s decodes to %v", data, &decoded)
	}
}

func TestCodeOfALaterReleaseKeepsItsName(t *testing.T) {
	if text := diag.Code("not-invented-yet").Error(); !strings.HasPrefix(text, "not-invented-yet: ") {
		t.Error(text)
	}
}

func TestPrintable(t *testing.T) {
	if got, want := diag.Printable("a\x1b[2J\u009b\u202e\xff\r\n\t世"), "a\uFFFD[2J\uFFFD\uFFFD\uFFFD\n\t世"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheZeroCodeIsNoFailure(t *testing.T) {
	none := diag.CodeOf(nil)
	if printed := fmt.Sprint(none); printed != "" || none.Class() != "" || none.Entry().Hint != "" {
		t.Errorf("it prints as %q, in the class %q", printed, none.Class())
	}
}
