package main

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// sourcesNamed returns the sources in the journal that --source names, previews
// included. The name is tried as an ID, then as a file, and then as the ID of an
// agent's session. A file also stands for every copy that was compacted from it.
func (a *app) sourcesNamed(ctx context.Context, journal marker.Reader, name string) ([]string, error) {
	if found, err := sourcesWithID(ctx, journal, name); err != nil || len(found) > 0 && !filepath.IsAbs(name) {
		return found, err
	}
	all, err := marker.List(ctx, journal, marker.Filter{})
	if err != nil {
		return nil, err
	}
	found := sourcesOfFile(all.Transactions, name, realPath(name))
	if len(found) == 0 {
		if path, err := a.sessionPath(ctx, name); err == nil {
			found = sourcesOfFile(all.Transactions, realPath(path))
		}
	}
	return found, nil
}

func sourcesWithID(ctx context.Context, journal marker.Reader, id string) (found []string, _ error) {
	for _, source := range []string{id, txn.PreviewID(id)} {
		last, err := marker.Collect(ctx, journal, marker.Query{Source: source, Last: 1})
		if err != nil {
			return nil, err
		}
		if len(last) > 0 {
			found = append(found, source)
		}
	}
	return found, nil
}

func sourcesOfFile(transactions []marker.Transaction, paths ...string) (found []string) {
	for _, t := range transactions {
		if slices.ContainsFunc(paths, func(path string) bool {
			return t.Source == path || t.Source == txn.PreviewID(path) || t.ReadFrom == path
		}) {
			found = append(found, t.Source)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// realPath returns the path by which the journal knows a file, which may be gone.
func realPath(name string) string {
	path, _ := filepath.Abs(name) // with no working folder, it matches nothing
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(dir, filepath.Base(path))
	}
	return path
}
