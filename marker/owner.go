package marker

import (
	"context"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
)

// An Owner says whether anyone is at work on a transaction that is open. It is
// empty where the journal cannot tell.
type Owner string

// The owners.
const (
	OwnerAlive Owner = "alive"
	OwnerGone  Owner = "gone" // the transaction stays open until someone recovers it
)

// Owners is a journal that can tell whether a source is owned, without taking
// its lease. The bundled ones can.
type Owners interface {
	Owned(ctx context.Context, source string) (bool, error)
}

// OwnerOf returns the owner of a source's open transaction.
func OwnerOf(ctx context.Context, r Reader, source string, txn uuid.UUID) (Owner, error) {
	owners, ok := r.(Owners)
	if !ok {
		return "", nil
	}
	owned, err := owners.Owned(ctx, source)
	if err != nil {
		return "", diag.Or(err, diag.JournalFailed)
	}
	if owned {
		return OwnerAlive, nil
	}
	// It may have closed the transaction and left, since it was seen to be open.
	now, err := Collect(ctx, r, Query{Source: source, Unclosed: true})
	if len(now) == 0 || now[0].Txn != txn {
		return OwnerAlive, err
	}
	return OwnerGone, nil
}
