package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/errors"
)

// runs is how often each command is run. The median counts.
const runs = 5

// A cost is what one process took.
type cost struct {
	time time.Duration
	mib  int64 // at its peak, or 0 where the system does not say
}

func (c cost) wall() string { return fmt.Sprintf("%d ms", c.time.Milliseconds()) }

func (c cost) String() string { return fmt.Sprintf("%s, %d MiB", c.wall(), c.mib) }

// A workbench runs the built binary on files in a scratch home.
type workbench struct {
	ctx          context.Context
	home, binary string
	err          error // the first; nothing is run after it
}

func (b *workbench) check(err error) { b.err = cmp.Or(b.err, err) }

func (b *workbench) path(name ...string) string { return filepath.Join(b.home, filepath.Join(name...)) }

func (b *workbench) run(args ...string) cost {
	if b.err != nil {
		return cost{}
	}
	cmd := exec.CommandContext(b.ctx, b.binary, args...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + b.home, "COMPACTX_STORE=" + b.path("state", "journal.db")}, os.Stderr
	start := time.Now()
	b.check(errors.Wrapf(cmd.Run(), "compactx %v", args))
	if b.err != nil {
		return cost{}
	}
	return cost{time.Since(start), peakMiB(cmd.ProcessState)}
}

func median(measure func() cost) cost {
	var costs []cost
	for range runs {
		costs = append(costs, measure())
	}
	return middle(costs)
}

func middle(costs []cost) cost {
	slices.SortFunc(costs, func(a, b cost) int { return cmp.Compare(a.time, b.time) })
	return costs[len(costs)/2]
}

func (b *workbench) time(args ...string) cost { return median(func() cost { return b.run(args...) }) }

func (b *workbench) timeCompact(original string, flags ...string) cost {
	return median(func() cost { return b.compactCopy(original, flags...) })
}

// compactCopy compacts a fresh copy of a file in place, with a new store.
func (b *workbench) compactCopy(original string, flags ...string) cost {
	b.check(errors.Join(os.RemoveAll(b.path("state")), copyFile(b.copyOf(original), original)))
	return b.run(append([]string{"compact", b.copyOf(original), "--in-place", "--closed", "--target-window", "200000"}, flags...)...)
}

func (b *workbench) copyOf(original string) string { return b.path("copy", filepath.Base(original)) }

func copyFile(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}

// newWorkbench builds the binary, and opens the sources that histories are made of.
func newWorkbench(ctx context.Context, dir string) (*workbench, corpus, error) {
	b := &workbench{ctx: ctx, home: dir, binary: filepath.Join(dir, "compactx")}
	build := exec.CommandContext(ctx, "go", "build", "-o", b.binary, "github.com/compactx/compactx/cmd/compactx")
	build.Stderr = os.Stderr
	sources, err := openCorpus(ctx)
	return b, sources, errors.Join(err, build.Run())
}

func timeProcesses(ctx context.Context, dir, rigs string) error {
	b, sources, err := newWorkbench(ctx, dir)
	if err != nil {
		return err
	}
	b.timeFormats(sources)
	if rigs != "" {
		b.timeDSH(rigs)
	}
	b.timeLists(sources)
	return b.err
}

func (b *workbench) timeFormats(sources corpus) {
	heading("Each format, with the extractive summariser", "Format", "`compact`, 100 KB", "`compact`, 23 MB", "`compact`, 230 MB", "`plan`, 23 MB", "`show`, 23 MB", "`recall`, 23 MB")
	path := b.path("history")
	for _, f := range formats {
		b.check(f.write(path, sources, 100e3))
		small := b.timeCompact(path, "--keep-tokens", "5000")
		b.check(f.write(path, sources, 230e6))
		huge := b.timeCompact(path)
		b.check(f.write(path, sources, 23e6))
		plan, show := b.time("plan", path, "--context-window", "850000"), b.time("show", path)
		large := b.timeCompact(path)
		row(f.name, small.String(), large.String(), huge.String(), plan.String(), show.String(), b.time("recall", b.copyOf(path), "connection refused").String())
	}
}

func (b *workbench) timeLists(sources corpus) {
	heading("Long lists", "Command", "Over", "Time")
	b.check(pi.write(b.path("history"), sources, 1e6))
	for i := range 1000 {
		b.check(copyFile(b.path(".pi", "agent", "sessions", "--app--", fmt.Sprintf("%d.jsonl", i)), b.path("history")))
	}
	row("`sessions`, piped", "1,000 files of 1 MB", b.time("sessions").wall())

	b.check(os.RemoveAll(b.path("state")))
	id, err := fillJournal(b.ctx, b.path("state", "journal.db"), 100_000)
	b.check(err)
	row("`audit`", "100,000 transactions", b.time("audit").wall())
	row("`audit ID`", "the same", b.time("audit", id).wall())
	row("`audit --verify`", "the same", b.time("audit", "--verify").wall())
	row("`compact`, 1 MB", "the same", b.run("compact", b.path("history"), "--in-place", "--closed", "--target-window", "200000").wall())
}
