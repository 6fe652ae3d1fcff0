package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/store/sqlite"
	"github.com/compactx/compactx/txn"
)

// fillJournal makes a store of so many copies of one real transaction, a hundred
// to a source, and returns the ID of the last.
func fillJournal(ctx context.Context, path string, transactions int) (string, error) {
	pattern, err := oneTransaction(ctx)
	if err != nil {
		return "", err
	}
	db, err := sqlite.Open(ctx, path)
	if err != nil {
		return "", err
	}
	defer db.Close()
	var last marker.Marker
	for source := range transactions / 100 {
		if last, err = fillSource(ctx, db, fmt.Sprint("session:", source), pattern); err != nil {
			return "", err
		}
	}
	return last.Txn.String(), nil
}

func oneTransaction(ctx context.Context) ([]marker.Marker, error) {
	journal := new(store.Memory)
	engine, err := txn.New(journal, extractive.Summarizer{})
	if err != nil {
		return nil, err
	}
	long := history.History{Messages: []history.Message{history.Say(history.Assistant, strings.Repeat(filler, 8))}}
	if _, err := engine.Compact(ctx, txn.NewSlice("s", long), txn.Options{TargetWindow: 4000}); err != nil {
		return nil, err
	}
	return marker.Collect(ctx, journal, marker.Query{WithText: true})
}

func fillSource(ctx context.Context, journal txn.Journal, source string, pattern []marker.Marker) (last marker.Marker, err error) {
	lease, err := journal.Acquire(ctx, source)
	if err != nil {
		return last, err
	}
	for range 100 {
		id := uuid.New()
		for _, m := range pattern {
			m.Source, m.Epoch, m.Txn = source, lease.Epoch(), id
			if last, err = marker.Seal(m, last); err != nil {
				return last, err
			}
			if err := lease.Append(ctx, last); err != nil {
				return last, err
			}
		}
	}
	return last, lease.Release(ctx)
}

// filler is a message of about 1,000 tokens.
var filler = strings.Repeat("The agent read another file and found nothing to change. ", 91)
