package properties_test

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/properties"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

func ExampleCheckJournal() {
	fmt.Println(properties.CheckJournal(context.Background(), new(store.Memory)))
	// Output: <nil>
}

// slice makes a source, and says how its host changes it.
func slice(h history.History) (properties.Subject, error) {
	s := txn.NewSlice(uuid.NewString(), h)
	return properties.Subject{
		Source: s,
		Append: func(messages ...history.Message) error { s.Append(messages...); return nil },
		Set:    func(h history.History) error { s.Set(h); return nil },
	}, nil
}

func ExampleCheckSource() {
	fmt.Println(properties.CheckSource(context.Background(), openai.Format, slice))
	// Output: <nil>
}
