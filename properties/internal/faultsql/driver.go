package faultsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"sync"
)

type connector struct {
	process *Process
	inner   *sql.DB
}

func (c connector) Driver() driver.Driver { return c.inner.Driver() }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := c.inner.Conn(ctx)
	if err != nil {
		return nil, err
	}
	opened := &conn{process: c.process, inner: inner}
	if !c.process.track(opened, true) {
		opened.sever()
		return nil, errDead
	}
	return opened, nil
}

// A conn is one connection of the real pool. It is its own [driver.Tx].
type conn struct {
	process *Process

	mu    sync.Mutex // as the process may be killed from another goroutine
	inner *sql.Conn
	tx    *sql.Tx // nil outside a transaction
}

// step takes one step, as far as its fault allows.
func (c *conn) step(name string, take func() error) error {
	fault := c.process.fault(name)
	switch fault {
	case Crash:
		c.process.die()
		return errDead
	case Lost:
		return errInjected
	default:
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := take(); err != nil || fault == None {
		return err
	}
	return errInjected
}

// sever drops the real connection, as the host may have begun a transaction by a statement.
func (c *conn) sever() {
	_ = c.Rollback()
	_ = c.inner.Raw(func(any) error { return driver.ErrBadConn }) // which it returns
}

func (c *conn) Close() error {
	c.process.track(c, false)
	_ = c.Rollback()
	_ = c.inner.Close() // it fails only if it was severed
	return nil
}

// CheckNamedValue leaves every argument for the real driver to convert.
func (*conn) CheckNamedValue(*driver.NamedValue) error { return nil }

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	err := c.step("BEGIN", func() (err error) {
		c.tx, err = c.inner.BeginTx(context.WithoutCancel(ctx), &sql.TxOptions{Isolation: sql.IsolationLevel(options.Isolation), ReadOnly: options.ReadOnly})
		return err
	})
	if err != nil {
		_ = c.Rollback()
		return nil, err
	}
	return c, nil
}

func (c *conn) Commit() error {
	defer c.Rollback() //nolint:errcheck // for a commit that was lost
	return c.step("COMMIT", func() error {
		if c.tx == nil {
			return errDead
		}
		return c.tx.Commit()
	})
}

func (c *conn) Rollback() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tx != nil {
		_ = c.tx.Rollback() // it may have committed
	}
	c.tx = nil
	return nil
}

// Statements go to the real connection even in a transaction, which is on that same one.

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (result driver.Result, _ error) {
	err := c.step(query, func() (err error) {
		result, err = c.inner.ExecContext(ctx, query, arguments(args)...)
		return err
	})
	return result, err
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	var all rows
	return &all, c.step(query, func() error {
		inner, err := c.inner.QueryContext(ctx, query, arguments(args)...)
		if err != nil {
			return err
		}
		defer inner.Close()
		return all.read(inner)
	})
}

func arguments(values []driver.NamedValue) []any {
	args := make([]any, len(values))
	for i, v := range values {
		if args[i] = v.Value; v.Name != "" {
			args[i] = sql.Named(v.Name, v.Value)
		}
	}
	return args
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return statement{conn: c, query: query}, nil
}

// A statement is prepared in name only. The embedded interface stands for the
// methods without a context, which database/sql never calls when it has these.
type statement struct {
	driver.Stmt
	conn  *conn
	query string
}

func (statement) Close() error  { return nil }
func (statement) NumInput() int { return -1 }

func (s statement) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s statement) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}

// rows are read whole, so that a query is one step.
type rows struct {
	columns []string
	left    [][]any
}

func (r *rows) read(inner *sql.Rows) (err error) {
	if r.columns, err = inner.Columns(); err != nil {
		return err
	}
	for inner.Next() {
		row, targets := make([]any, len(r.columns)), make([]any, len(r.columns))
		for i := range row {
			targets[i] = &row[i]
		}
		if err := inner.Scan(targets...); err != nil {
			return err
		}
		r.left = append(r.left, row)
	}
	return inner.Err()
}

func (r *rows) Columns() []string { return r.columns }
func (r *rows) Close() error      { return nil }

func (r *rows) Next(into []driver.Value) error {
	if len(r.left) == 0 {
		return io.EOF
	}
	for i, value := range r.left[0] {
		into[i] = value
	}
	r.left = r.left[1:]
	return nil
}
