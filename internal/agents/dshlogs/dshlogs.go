// Package dshlogs makes the session logs of DeepSeek Harness a host for package
// subagent.
//
// It works from outside DSH, so it runs no agents and applies no preset: it
// reads logs, and adds to one only while DSH cannot have that session loaded.
// Input in a child's inbox is never touched.
package dshlogs

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/agents/dsh"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/txn"
)

// versions are those of DSH's descriptors. The later one adds only an effort.
var versions = []int{2, 3}

// Options are those of the same names in [file.Options].
type Options struct {
	KeepDir string
	Closed  bool
}

// A Family is one session, and the logs beside it, where DSH puts its children.
// It reads them afresh for each request, and is safe for concurrent use.
type Family struct {
	parent  string
	project string // the folder that has a folder for each session
	options file.Options
}

// Open returns the family of the session whose log is at path. If the file is
// not a log of DSH's, the error is [diag.ListingUnavailable].
func Open(path string, options Options) (*Family, error) {
	resolved, err := filepath.Abs(path)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if err != nil {
		return nil, diag.Wrap(err, diag.SourceUnreadable, "%s", path)
	}
	parent := readHeader(resolved)
	if errors.Is(parent.err, diag.FormatUnknown) {
		return nil, diag.New(diag.ListingUnavailable, "%s is not a log of DSH's", path).WithHint("Name a session of DSH, or one in the store.")
	} else if parent.err != nil {
		return nil, parent.err
	}
	return &Family{parent.id, filepath.Dir(filepath.Dir(resolved)), file.Options{KeepDir: options.KeepDir, Closed: options.Closed}}, nil
}

// Caller returns the session that the family was opened for.
func (f *Family) Caller() subagent.Caller { return subagent.Named(f.parent) }

// Config returns what package subagent needs of this host. Add a Journal and an Engine.
func (f *Family) Config() subagent.Config {
	h := host{f}
	return subagent.Config{Catalog: h, Sessions: h, Maintainer: h, Versions: versions}
}

// Child returns the history of a direct child, to be read.
func (f *Family) Child(ctx context.Context, id string) (txn.Archive, error) {
	src, err := f.open(ctx, id)
	if err != nil {
		return nil, err
	}
	return src, nil
}

func (f *Family) open(ctx context.Context, id string) (*file.Source, error) {
	child, err := find(ctx, f.project, id)
	if err != nil {
		return nil, err
	}
	if !child.childOf(f.parent) {
		return nil, diag.New(diag.NotAuthorized, "")
	}
	return file.Open(child.path, f.options)
}

// host is the family as package subagent sees it.
type host struct{ *Family }

// Children also lists each log whose header is damaged, as it may be a child's.
func (h host) Children(ctx context.Context, parent string) ([]subagent.Child, error) {
	var children []subagent.Child
	for _, log := range survey(ctx, h.project) {
		if log.childOf(parent) || log.err != nil {
			children = append(children, log.listing(ctx))
		}
	}
	slices.SortFunc(children, func(a, b subagent.Child) int { return cmp.Compare(a.ID, b.ID) })
	return children, ctx.Err()
}

func (h host) Observe(ctx context.Context, id string) (subagent.Record, error) {
	log, err := find(ctx, h.project, id)
	if err != nil || !log.childOf(h.parent) { // of a stranger, only the header is read
		return subagent.Record{Parent: log.parent}, err
	}
	s, err := log.describe(ctx)
	return recordOf(s), err
}

// Maintain holds the child's lock, in the releases of DSH that have one. Under
// the others it refuses while DSH is running at all.
func (h host) Maintain(ctx context.Context, child subagent.Restoration, job subagent.Job) (err error) {
	src, err := h.open(ctx, child.ID)
	if err != nil {
		return err
	}
	defer func() { err = errors.CombineErrors(err, src.Close()) }()
	if err := src.Claim(ctx); errors.Is(err, diag.SessionOpen) {
		// The usual hint offers a way round the check, which is not a model's to take.
		return diag.Wrap(err, diag.BusyTarget, "%s", diag.Of(err).Detail).
			WithHint("Try again once DSH has unloaded it. A DSH older than 0.1.5 must exit first.")
	} else if err != nil {
		return err
	}
	snapshot, err := src.Snapshot(ctx)
	if err != nil {
		return err
	}
	route := child.Descriptor.Route
	route.Model, route.Window = cmp.Or(route.Model, snapshot.History.Model), snapshot.History.Window
	job(ctx, subagent.Target{Source: src, Route: route, SummarySeq: func(ctx context.Context, id uuid.UUID) (int64, error) {
		seq, err := read(src.ID(), func(f agentlog.File) (int, error) { return dsh.SummarySeq(ctx, f, id.String()) })
		return int64(seq), err
	}})
	return nil
}

// recordOf leaves out the child's preset, which DSH applies when it next loads
// the child. Package dsh has already left out what a fork inherited.
func recordOf(s dsh.Session) subagent.Record {
	record := subagent.Record{Parent: s.Parent}
	for _, d := range s.Descriptors {
		record.Events = append(record.Events, subagent.Event{Descriptor: &subagent.Descriptor{
			Version: d.Version, Mode: subagent.Mode(d.Mode), Label: d.Label,
			Route: subagent.Route{Provider: d.Provider, Model: d.Model, Effort: d.Effort},
		}})
	}
	if !s.InboxUnknown {
		record.Inbox = &subagent.Inbox{NextTurn: s.Pending} // both queues: either one refuses the child
	}
	return record
}
