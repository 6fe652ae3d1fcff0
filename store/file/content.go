package file

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/document"
	"github.com/compactx/compactx/internal/agents"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
)

// Limits on the size of a file.
const (
	MaxDocumentBytes = document.MaxBytes // also of a stream; both are held in memory
	MaxLogBytes      = jsonl.MaxBytes    // of an agent's log
)

func within(size, limit int64) error {
	if size > limit {
		return diag.New(diag.InputOversize, "over %d GiB", limit>>30)
	}
	return nil
}

// A stamp identifies the bytes of a file. Its time would not: two writes can
// fall within one tick of the clock.
type stamp struct {
	Size int64  `json:"size"`
	Sum  uint64 `json:"xxh64,string"`
}

func (s stamp) String() string { return fmt.Sprintf("%d-%016x", s.Size, s.Sum) }

func stampOf(r io.Reader) (stamp, error) {
	sum := xxhash.New()
	size, err := io.Copy(sum, r)
	if err != nil {
		return stamp{}, diag.Wrap(err, diag.SourceUnreadable, "")
	}
	return stamp{size, sum.Sum64()}, nil
}

// starts reports whether data starts with the stamped bytes.
func (s stamp) starts(data io.ReaderAt) (bool, error) {
	found, err := stampOf(io.NewSectionReader(data, 0, s.Size))
	return found == s, err
}

// A content is a parsed file: a log or a document.
type content struct {
	stamp   stamp
	kind    string
	history history.History

	log      agentlog.Log
	document *document.Document
}

// load parses f, unless its bytes are those of known.
func load(ctx context.Context, f agentlog.File, known *content) (*content, error) {
	if known != nil && known.stamp.Size == f.Size {
		if same, err := known.stamp.starts(f.Data); same || err != nil {
			return known, err
		}
	}
	opening, err := agentlog.ReadOpening(f.Reader())
	if err != nil {
		return nil, err
	}
	agent, limit := agents.Recognise(opening), int64(MaxLogBytes)
	if agent == nil {
		limit = MaxDocumentBytes
	}
	if err := within(f.Size, limit); err != nil {
		return nil, err
	}
	c := new(content)
	if c.stamp, err = stampOf(f.Reader()); err != nil {
		return nil, err
	}
	if agent != nil {
		if c.log, err = agent.Read(ctx, f); err != nil {
			return nil, err
		}
		c.kind, c.history = agent.Name(), c.log.History()
		return c, nil
	}
	data := make([]byte, f.Size)
	if _, err := io.ReadFull(f.Reader(), data); err != nil {
		return nil, diag.Wrap(err, diag.SourceUnreadable, "")
	}
	if c.document, err = document.Parse(data); err != nil {
		return nil, err
	}
	c.history = c.document.History
	c.kind = c.history.Format.Name()
	return c, nil
}

// edit returns the change to f that applies r.
func (c *content) edit(ctx context.Context, f agentlog.File, r history.Replacement) (agentlog.Edit, error) {
	if c.log == nil {
		data, err := c.document.Replace(r)
		return agentlog.Edit{Add: data}, err
	}
	if err := guard.Generation(r, c.stamp.String(), c.history); err != nil {
		return agentlog.Edit{}, err
	}
	if r.Count == 0 {
		return agentlog.Edit{}, diag.New(diag.InvalidOption, "the replacement covers no message")
	}
	return c.log.Record(ctx, f, r, time.Now())
}

// edited returns the bytes of f after e.
func edited(f agentlog.File, e agentlog.Edit) io.Reader {
	return io.MultiReader(io.NewSectionReader(f.Data, 0, e.Keep), inMemory(e.Add).Reader())
}
