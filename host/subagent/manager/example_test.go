package manager_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/host/subagent/manager"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store/sqlite"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

func Example() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(folder)
	db, err := sqlite.Open(ctx, filepath.Join(folder, "agents.db"))
	check(err)
	defer db.Close()
	_, err = db.Session(ctx, "lead", sqlstore.SessionOptions{})
	check(err)

	agents := manager.New(db, manager.Options{Run: func(ctx context.Context, turn *manager.Turn) error {
		// A real host sends turn.History to a model here.
		return turn.Append(ctx, history.Say(history.Assistant, strings.Repeat("Another file is fine.\n", 3000)))
	}})
	defer agents.Close()
	config := agents.Config()
	config.Engine = func(context.Context, subagent.Route) (txn.Summarizer, txn.Options, error) {
		return extractive.Summarizer{}, txn.Options{}, nil
	}
	compactor, err := subagent.New(config)
	check(err)
	defer compactor.Close()

	lead, err := agents.Load(ctx, "lead")
	check(err)
	id, err := lead.Spawn(ctx, manager.Child{
		Descriptor: subagent.Descriptor{Label: "review", Route: subagent.Route{Window: 8000}},
		Prompt:     history.Say(history.User, "Review the files."),
	})
	check(err)
	result, err := compactor.Compact(ctx, lead, id) // waits for the child's turn to end
	check(err)
	fmt.Println(result.Outcome, result.ReplacedItems)
	// Output: compacted 2
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
