package file

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/atomicfile"
	"github.com/compactx/compactx/internal/term"
)

// startSlack allows for the coarse start times that systems report.
const startSlack = 2 * time.Second

// Claim finds out whether Apply could write, so that nothing is spent on a
// result that it would refuse. In place, it returns [diag.SessionOpen] if an
// agent has the session open, and holds that agent's own lock until Close.
// Otherwise it returns [diag.OutputExists] for an output that it must not replace.
// Apply makes the same checks.
func (s *Source) Claim(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream != nil {
		return nil
	}
	release, err := s.exclude(ctx)
	if err != nil {
		return err
	}
	release()
	return s.read(ctx, func(f *opened, c *content) error {
		if err := s.claim(ctx, f, c); err != nil {
			return err
		}
		if s.InPlace() && !writersLeave(f.handle, writerWait) {
			return f.heldOpen()
		}
		return nil
	})
}

func (s *Source) claim(ctx context.Context, f *opened, c *content) error {
	if !s.InPlace() {
		return s.checkOutput(ctx, f, c)
	}
	// A rename would replace even a file that its user may not write.
	probe, err := os.OpenFile(s.target, os.O_WRONLY, 0)
	if err != nil {
		return diag.Wrap(err, diag.WriteFailed, "%s", s.target)
	}
	_ = probe.Close()
	if c.log == nil {
		return nil
	}
	guard, err := c.log.Guard()
	if err != nil {
		return err
	}
	if guard.Lock != "" && s.unlock == nil {
		s.unlock, err = atomicfile.TryLock(guard.Lock)
		if errors.Is(err, atomicfile.ErrLocked) {
			return diag.New(diag.SessionOpen, "%s is locked", guard.Lock)
		}
		if err != nil {
			return diag.Wrap(err, diag.WriteFailed, "%s", guard.Lock)
		}
	}
	for _, holder := range guard.Holders {
		if alive(ctx, holder) {
			return diag.New(diag.SessionOpen, "%s, process %d", c.kind, holder.PID)
		}
	}
	if guard.Runs == nil || s.closed {
		return nil
	}
	return noneRuns(ctx, c.kind, guard.Runs)
}

func alive(ctx context.Context, holder agentlog.Holder) bool {
	p, err := process.NewProcessWithContext(ctx, int32(holder.PID))
	if err != nil {
		return false
	}
	started, err := p.CreateTimeWithContext(ctx)
	return err != nil || time.UnixMilli(started).Before(holder.At.Add(startSlack))
}

// noneRuns returns [diag.SessionOpen] if this user is running the agent.
func noneRuns(ctx context.Context, agent string, runs func(args []string) bool) error {
	const hint = "Quit %s, then run again; or use " + term.SessionClosed + " if this session is not the one that it has open."
	pids, err := process.PidsWithContext(ctx)
	if err != nil {
		return diag.Wrap(err, diag.SessionOpen, "cannot tell whether %s is running", agent).WithHint(hint, agent)
	}
	for _, pid := range pids {
		p := process.Process{Pid: pid}
		if args, _ := p.CmdlineSliceWithContext(ctx); !runs(args) {
			continue
		}
		if users, err := p.UidsWithContext(ctx); err != nil || slices.Contains(users, uint32(os.Getuid())) {
			return diag.New(diag.SessionOpen, "%s is running as process %d, and does not say which session it has", agent, pid).WithHint(hint, agent)
		}
	}
	return nil
}
