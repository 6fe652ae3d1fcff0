// Package backend is all that the SQL stores do differently. The rest, queries
// included, is written once in package sqlstore.
package backend

import (
	"context"
	"database/sql"

	"github.com/google/uuid"
	"github.com/pressly/goose/v3/database"

	"github.com/compactx/compactx/diag"
)

// A Database is an open database of one kind.
type Database struct {
	Pool     *sql.DB
	Owners   Owners // nil if the database was opened only to be read
	Kind     database.Dialect
	SerialID string // declares a primary key that counts up
	HasTable string // asks whether table $1 exists
	// OneWriter means that transactions which write cannot overlap.
	OneWriter bool

	// Alive reports whether an owner that any process started is alive. It
	// changes nothing.
	Alive func(ctx context.Context, owner uuid.UUID) (bool, error)
	// AwaitAppends returns once every transaction that is now inserting a marker
	// has ended. It is nil with OneWriter.
	AwaitAppends func(context.Context) error
	// Explain names an error of the driver or the operating system.
	Explain func(error) *diag.Error
	// Scrub removes what deleted text has left in the database's files.
	Scrub func(context.Context) error
}

// Owners keeps this process's owners alive. An owner is a random ID that stands
// for one claim, made by one process.
type Owners interface {
	// Start makes owner alive, until Stop or the death of this process. The
	// transaction is the one that records its claim.
	Start(ctx context.Context, tx *sql.Tx, owner uuid.UUID) error
	// Stop ends an owner. If it fails, the owner still ends, though later.
	Stop(ctx context.Context, owner uuid.UUID) error
	// Close stops every owner, and whatever runs in the background.
	Close(ctx context.Context) error
}
