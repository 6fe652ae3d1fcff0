// Command compactx compacts the history of an LLM agent as one durable transaction.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/compactx/compactx/store/sqlstore"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // the first signal closes the bracket; a second one kills
	os.Exit(run(ctx, os.Args[1:], &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv}))
}

// An app is what every command has: the process's surroundings and the global flags.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string

	store   string
	config  string
	json    bool
	verbose bool

	db *sqlstore.DB // once it has been opened

	// reported is set by a command that has printed its own failure as JSON.
	reported bool
}

// run runs one command line and returns its exit status.
func run(ctx context.Context, args []string, a *app) int {
	defer func() {
		if a.db != nil {
			_ = a.db.Close() // every write was durable when it returned
		}
	}()
	root := a.rootCommand()
	root.SetArgs(args)
	if err := root.ExecuteContext(ctx); err != nil {
		return a.fail(err, args)
	}
	return 0
}
