package txn_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

func Example() {
	session := txn.NewSlice("session-1", history.History{})
	session.Append(history.Say(history.User, "Fix the flaky test. Never touch billing/."))
	for i := range 2000 {
		session.Append(history.Say(history.Assistant, fmt.Sprintf("Run %d passed; trying again.", i)))
	}

	// sqlite.Open gives a durable journal, and provider.New a model to summarise with.
	engine, err := txn.New(new(store.Memory), extractive.Summarizer{})
	if err != nil {
		log.Fatal(err)
	}
	result, err := engine.Compact(context.Background(), session, txn.Options{TargetWindow: 8000})
	if err != nil {
		log.Fatal(err) // a named diagnostic
	}
	fmt.Println(result.State, session.History().Tokens() < 8000)
	fmt.Println(strings.Contains(result.Checkpoint, "Never touch billing/."))
	// Output:
	// committed true
	// true
}
