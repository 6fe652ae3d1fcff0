package provider_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/compactx/compactx/provider"
)

func ExampleNew() {
	config := provider.Config{Protocol: provider.Anthropic, Model: "claude-haiku-4-5"}
	config.Offline = true // take the limits from the catalogue

	summarizer, err := provider.New(context.Background(), config.WithEnv(os.Getenv))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(summarizer.Route().Limits.Window)
	// Output: 200000
}
