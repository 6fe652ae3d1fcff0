package sqlstore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store/sqlite"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

func ExampleSession() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(folder)

	db, err := sqlite.Open(ctx, filepath.Join(folder, "agent.db"))
	check(err)
	defer db.Close()
	session, err := db.Session(ctx, "chat-1", sqlstore.SessionOptions{Route: sqlstore.Route{Window: 8000}})
	check(err)

	turn, err := session.BeginTurn(ctx)
	check(err)
	check(turn.Append(ctx, history.Say(history.User, "Count the sheep."),
		history.Say(history.Assistant, strings.Repeat("One more sheep.\n", 3000))))
	check(turn.End(ctx))

	engine, err := txn.New(db, extractive.Summarizer{})
	check(err)
	check(session.WhileIdle(ctx, func() error {
		result, err := engine.Compact(ctx, session, txn.Options{})
		fmt.Println(result.State, result.ReplacedMessages)
		return err
	}))
	// Output: committed 2
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
