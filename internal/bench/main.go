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
	if file := os.Getenv(stopwatchVariable); file != "" {
		if err := runStopwatch(context.Background(), file, os.Args[1:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	only := flag.String("only", "", `run one part: "process", "quality", "strategies", "agents" or "rates"`)
	scale := flag.Float64("scale", 0.25, "real seconds for each second that the provider is said to take")
	rigs := flag.String("rigs", os.Getenv("COMPACTX_TEST_RIGS"), "the folder with the real agents, to measure them too")
	corpus := flag.String("corpus", os.Getenv("COMPACTX_TEST_CORPUS"), "the folder whose corpus/ has real sessions, to score checkpoints on")
	flag.Parse()
	log.SetFlags(0)

	dir, err := os.MkdirTemp("", "compactx-bench")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	ctx := context.Background()
	runs := func(part string) bool { return err == nil && (*only == "" || *only == part) }
	if runs("process") { // first, since the peak memory of a child process counts its parent's
		err = timeProcesses(ctx, dir, *rigs)
	}
	if runs("quality") && *corpus != "" {
		err = scoreQuality(ctx, dir, *corpus)
	}
	if runs("strategies") {
		err = raceStrategies(ctx, dir, *scale)
	}
	if runs("agents") && *rigs != "" {
		err = timeAgents(ctx, dir, *rigs)
	}
	if runs("rates") {
		err = raceLimits(ctx, dir)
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
