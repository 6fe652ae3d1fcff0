// Command bench measures compactx beside other ways to compact, in one run. It
// prints the tables of docs/benchmarks.md.
//
//	go run ./internal/bench
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"strings"
)

func main() {
	only := flag.String("only", "", `run one part: "strategies" or "process"`)
	scale := flag.Float64("scale", 0.25, "real seconds for each second that the provider is said to take")
	rigs := flag.String("rigs", os.Getenv("COMPACTX_TEST_RIGS"), "the folder with the real DSH, to measure it too")
	flag.Parse()
	log.SetFlags(0)

	dir, err := os.MkdirTemp("", "compactx-bench")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	ctx := context.Background()
	// The peak memory of a child process counts its parent's, so this goes first.
	if *only != "strategies" {
		err = timeProcesses(ctx, dir, *rigs)
	}
	if *only != "process" && err == nil {
		err = raceStrategies(ctx, dir, *scale)
	}
	_ = os.RemoveAll(dir)
	if err != nil {
		log.Fatal(err)
	}
}

// heading starts a Markdown table.
func heading(title string, columns ...string) {
	fmt.Printf("\n%s\n\n", title)
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }
