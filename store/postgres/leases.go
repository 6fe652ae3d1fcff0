package postgres

import (
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"
)

// now is the database's clock, in milliseconds. No other clock decides anything.
const now = `(extract(epoch FROM clock_timestamp()) * 1000)::bigint`

// renewals is how many times a lease is renewed in its own length.
const renewals = 4

// leases keeps each owner alive by moving its expiry forward.
type leases struct {
	pool   *sql.DB // the store's
	own    *sql.DB // for renewal, which must not queue behind the store's work
	length time.Duration
	stop   context.CancelFunc
	loop   sync.WaitGroup

	mu sync.Mutex
	// owners is true for those that are alive, and false for those that have
	// stopped while the database has yet to hear of it.
	owners map[uuid.UUID]bool
}

func startLeases(pool, own *sql.DB, length time.Duration) *leases {
	ctx, stop := context.WithCancel(context.Background())
	l := &leases{pool: pool, own: own, length: length, stop: stop, owners: map[uuid.UUID]bool{}}
	l.loop.Go(func() {
		ticker := time.NewTicker(length / renewals)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				_ = l.renew(ctx) // the next tick tries again, and the epoch fences an owner that ran out
			case <-ctx.Done():
				return
			}
		}
	})
	return l
}

// renew extends the leases that are held, even one that ran out while the
// server was away. If its subject was claimed meanwhile, nothing refers to it.
func (l *leases) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.length)
	defer cancel()
	if alive := l.list(true); len(alive) > 0 {
		_, err := l.own.ExecContext(ctx, `UPDATE compactx_owners SET expires = `+now+` + $1 WHERE id = ANY($2)`, l.length.Milliseconds(), alive)
		if err != nil {
			return err
		}
	}
	return l.bury(ctx, l.own)
}

// bury deletes the owners that have stopped, and those of processes long dead.
func (l *leases) bury(ctx context.Context, pool *sql.DB) error {
	stopped := l.list(false)
	if len(stopped) == 0 {
		return nil
	}
	_, err := pool.ExecContext(ctx, `DELETE FROM compactx_owners WHERE id = ANY($1) OR expires < `+now+` - $2`,
		stopped, time.Hour.Milliseconds())
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range stopped {
		delete(l.owners, uuid.UUID(id))
	}
	return nil
}

func (l *leases) list(alive bool) (ids [][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for owner, is := range l.owners {
		if is == alive {
			ids = append(ids, owner[:])
		}
	}
	return ids
}

func (l *leases) Start(ctx context.Context, tx *sql.Tx, owner uuid.UUID) error {
	l.mu.Lock()
	l.owners[owner] = true
	l.mu.Unlock()
	_, err := tx.ExecContext(ctx, `INSERT INTO compactx_owners (id, expires) VALUES ($1, `+now+` + $2)`, owner[:], l.length.Milliseconds())
	return err
}

// alive knows of this process's own owners before the database does.
func (l *leases) alive(ctx context.Context, owner uuid.UUID) (bool, error) {
	l.mu.Lock()
	alive, ours := l.owners[owner]
	l.mu.Unlock()
	if ours {
		return alive, nil
	}
	return unexpired(ctx, l.pool, owner)
}

func unexpired(ctx context.Context, pool *sql.DB, owner uuid.UUID) (alive bool, err error) {
	err = pool.QueryRowContext(ctx, `SELECT count(*) > 0 FROM compactx_owners WHERE id = $1 AND expires > `+now, owner[:]).Scan(&alive)
	return alive, err
}

func (l *leases) Stop(ctx context.Context, owner uuid.UUID) error {
	l.mu.Lock()
	_, ours := l.owners[owner]
	if ours {
		l.owners[owner] = false
	}
	l.mu.Unlock()
	if !ours {
		return nil
	}
	return l.bury(ctx, l.pool)
}

func (l *leases) Close(ctx context.Context) error {
	l.stop()
	l.loop.Wait()
	l.mu.Lock()
	for owner := range l.owners {
		l.owners[owner] = false
	}
	l.mu.Unlock()
	return errors.CombineErrors(l.bury(ctx, l.own), l.own.Close())
}
