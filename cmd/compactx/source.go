package main

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

// A source is what FILE names.
type source interface {
	txn.Archive
	// Kind names the agent or the format, once the source has been read.
	Kind() string
	// KeepsOriginals reports whether it holds what was replaced itself, as an agent's log does.
	KeepsOriginals() bool
	// Resume returns the command that carries the session on, or "".
	Resume() string
	// WhileIdle runs work unless an agent is using the history, and keeps
	// agents out meanwhile where it can.
	WhileIdle(ctx context.Context, work func() error) error
	// Copy writes the history, unchanged, to where Apply would.
	Copy(ctx context.Context) error
}

// openSource opens FILE.
func (a *app) openSource(ctx context.Context, name string, opts file.Options) (source, error) {
	if session, stored := strings.CutPrefix(name, sqlstore.SessionPrefix); stored {
		if opts.Output != "" {
			return nil, diag.New(diag.InvalidOption, "a stored session has no file to write").WithHint("Use --in-place.")
		}
		db, err := a.readStore(ctx)
		if err != nil {
			return nil, err
		}
		opened, err := db.OpenSession(ctx, session)
		return storedSource{opened}, err
	}
	path, err := a.sessionPath(ctx, name)
	if err != nil {
		return nil, err
	}
	opts.Stdin, opts.Stdout, opts.KeepDir = a.stdin, a.stdout, a.keepDir()
	opened, err := file.Open(path, opts)
	return fileSource{opened}, err
}

// openToWrite opens the store and FILE. Making a store waits on the disk, so a
// file is read meanwhile; it is not parsed again unless it changes.
func (a *app) openToWrite(ctx context.Context, name string, opts file.Options) (src source, err error) {
	var reading sync.WaitGroup
	stored := strings.HasPrefix(name, sqlstore.SessionPrefix)
	if !stored {
		reading.Go(func() {
			if src, err = a.openSource(ctx, name, opts); err == nil {
				_, err = src.Snapshot(ctx)
			}
		})
	}
	_, storeErr := a.openStore(ctx)
	reading.Wait()
	if stored && storeErr == nil {
		return a.openSource(ctx, name, opts)
	}
	return src, cmp.Or(storeErr, err)
}

type fileSource struct{ *file.Source }

func (f fileSource) WhileIdle(ctx context.Context, work func() error) error {
	defer f.Close()
	if err := f.Claim(ctx); err != nil {
		return err
	}
	return work()
}

type storedSource struct{ *sqlstore.Session }

func (storedSource) Kind() string               { return "stored session" }
func (storedSource) KeepsOriginals() bool       { return false }
func (storedSource) Resume() string             { return "" }
func (storedSource) Copy(context.Context) error { return nil }
