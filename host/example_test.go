package host_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/store/sqlite"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

// callModel stands in for a provider's SDK, and a model with a window of 8,000 tokens.
func callModel(h history.History) (history.Message, error) {
	if tokens := h.Tokens(); tokens > 8000 {
		return history.Message{}, fmt.Errorf("400 Bad Request: prompt is too long: %d tokens > 8000 maximum", tokens)
	}
	return history.Say(history.Assistant, strings.Repeat("I looked into it. ", 100)), nil
}

// ask is all that an agent's loop needs.
func ask(ctx context.Context, agent host.Agent) (history.Message, error) {
	for {
		request, err := agent.BeforeRequest(ctx)
		if err != nil {
			return history.Message{}, err
		}
		reply, err := callModel(request.History)
		if err == nil {
			return reply, nil
		}
		if err := agent.AfterError(ctx, err); err != nil {
			return history.Message{}, err
		}
	}
}

func exampleHost(journal txn.Journal, policy host.Policy) *host.Host {
	policy.Summarizer = extractive.Summarizer{}
	return must(host.New(host.Config{Journal: journal, Policy: policy}))
}

// An agent writes five times what its model can read.
func Example() {
	ctx := context.Background()
	h := must(host.New(host.Config{
		Journal: new(store.Memory),
		Policy:  host.Policy{Window: 8000, Summarizer: extractive.Summarizer{}},
	}))
	defer h.Shutdown(ctx) //nolint:errcheck // an example

	source := txn.NewSlice("chat", history.History{})
	for range 80 {
		source.Append(history.Say(history.User, "Go on."))
		source.Append(must(ask(ctx, h.Agent(source))))
	}
	_, compacted := source.History().Checkpoint()
	fmt.Println(compacted, source.History().Tokens() < 8000)
	// Output: true true
}

// The window was set too high, and the provider's refusal corrects it.
func ExampleAgent_AfterError() {
	ctx := context.Background()
	agent := exampleHost(new(store.Memory), host.Policy{Window: 200_000}).Agent(txn.NewSlice("chat", history.History{Messages: chat(20_000)}))

	_, err := ask(ctx, agent)
	fmt.Println(err, must(agent.BeforeRequest(ctx)).Window)
	fmt.Println(agent.AfterError(ctx, errors.New("401 Unauthorized")))
	// Output:
	// <nil> 8000
	// 401 Unauthorized
}

// The bundled log keeps the history beside the journal.
func Example_sessionLog() {
	ctx, folder := context.Background(), must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(folder)
	db := must(sqlite.Open(ctx, filepath.Join(folder, "agent.db")))
	defer db.Close()
	h := exampleHost(db, host.Policy{Window: 8000, Prepare: true})
	defer h.Shutdown(ctx) //nolint:errcheck // an example

	session := must(db.Session(ctx, "support-42", sqlstore.SessionOptions{}))
	for range 20 {
		turn := must(session.BeginTurn(ctx))
		check(turn.Append(ctx, history.Say(history.User, "Go on.")))
		check(turn.Append(ctx, must(ask(ctx, h.Agent(turn)))))
		check(turn.End(ctx))
	}
	_, compacted := must(session.History(ctx)).Checkpoint()
	fmt.Println(compacted)
	// Output: true
}

// With Prepare, the compaction at the threshold makes no call.
func ExamplePolicy_prepare() {
	ctx, source := context.Background(), txn.NewSlice("chat", history.History{})
	agent := exampleHost(new(store.Memory), host.Policy{Window: 8000, Prepare: true}).Agent(source)
	var request host.Request
	for !request.Compaction.Committed() {
		source.Append(chat(500)...)
		request = must(agent.BeforeRequest(ctx))
	}
	fmt.Println(request.Compaction.Calls, "calls,", request.Compaction.Reused, "summary reused")
	// Output: 0 calls, 1 summary reused
}

func ExampleAgent_Start() {
	ctx := context.Background()
	agent := exampleHost(new(store.Memory), host.Policy{Window: 8000}).Agent(txn.NewSlice("chat", history.History{Messages: chat(5000)}))

	receipt := must(agent.Start(ctx, host.Demand{Focus: "the failing test"}))
	fmt.Println(receipt.Status)
	fmt.Println(must(agent.Wait(ctx)).Status)
	// Output:
	// running
	// completed
}

// A person has read proof.Disclosure, and consents this once.
func ExampleDemand_visibleHistory() {
	ctx := context.Background()
	agent := exampleHost(new(store.Memory), host.Policy{Window: 8000}).Agent(txn.NewSlice("chat", sealedChat(5000)))

	result := must(agent.Compact(ctx, host.Demand{VisibleHistory: true}))
	notice, _ := new(host.Board).Read(ctx, agent)
	fmt.Println(result.Unread.SealedReasoning, "left out; disclosed:", strings.Contains(notice.String(), proof.Disclosure))
	// Output: 1 left out; disclosed: true
}

func ExampleBoard() {
	ctx := context.Background()
	agent := exampleHost(new(store.Memory), host.Policy{Window: 8000}).Agent(txn.NewSlice("chat", history.History{Messages: chat(7000)}))
	must(agent.BeforeRequest(ctx))

	var board host.Board
	notice, shown := board.Read(ctx, agent)
	fmt.Println(shown, notice)
	board.Dismiss(notice)
	_, shown = board.Read(ctx, agent)
	fmt.Println(shown)
	// Output:
	// true The history was compacted.
	// false
}
