package postgres

import (
	"context"
	"database/sql"
	"time"
)

// appendPoll is how often awaitAppends looks again.
const appendPoll = 5 * time.Millisecond

// appenders are the transactions that have begun to insert a marker. Each takes
// this lock before its marker gets an ID, and any role may see it.
const appenders = `FROM pg_locks WHERE mode = 'RowExclusiveLock' AND relation = 'compactx_markers'::regclass
	AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

// awaitAppends returns once those that are at work now have ended. It holds up none.
func awaitAppends(ctx context.Context, pool *sql.DB) error {
	var left sql.NullString
	err := pool.QueryRowContext(ctx, `SELECT string_agg(virtualtransaction, ' ') `+appenders).Scan(&left)
	for err == nil && left.Valid {
		time.Sleep(appendPoll)
		err = pool.QueryRowContext(ctx, `SELECT string_agg(virtualtransaction, ' ') `+appenders+`
			AND virtualtransaction = ANY(string_to_array($1, ' '))`, left.String).Scan(&left)
	}
	return err
}
