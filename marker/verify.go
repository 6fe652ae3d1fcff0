package marker

import (
	"context"
	"fmt"
	"math"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
)

// A Finding is one fault, and where it is if that is known.
type Finding struct {
	Fault  Fault     `json:"fault"`
	Source string    `json:"source,omitzero"`
	Seq    uint64    `json:"seq,omitzero"`
	Txn    uuid.UUID `json:"txn,omitzero"`
	Detail string    `json:"detail"`
}

// A Verification is what replaying a journal found.
type Verification struct {
	Markers      int       `json:"markers"`
	Transactions int       `json:"transactions"`
	Unclosed     int       `json:"unclosed"` // running, or awaiting recovery: no fault
	Findings     []Finding `json:"findings"`
	// Digest is for keeping elsewhere, and for [VerifyAgainst] later.
	Digest Anchor `json:"digest"`
}

// An Inspector is a journal that can show more of itself than its markers.
type Inspector interface {
	// Inspect returns the faults in how the markers are stored.
	Inspect(ctx context.Context) ([]Finding, error)
	// Settled returns how many of the oldest markers will never have another come between them.
	Settled(ctx context.Context) (int, error)
}

// Verify replays every marker through the engine's own transition table and
// checks each source's chain. It changes nothing. An error means that the
// journal could not be read to its end; what is wrong in it is in the findings.
//
// The chain is not signed: it shows damage and careless edits, but not the work
// of someone who leaves the store consistent. That takes [VerifyAgainst].
func Verify(ctx context.Context, r Reader) (Verification, error) {
	return VerifyAgainst(ctx, r, Anchor{})
}

// VerifyAgainst is [Verify], and also checks that the journal still starts with
// the markers that an earlier verification took its Digest of.
func VerifyAgainst(ctx context.Context, r Reader, earlier Anchor) (Verification, error) {
	v := verifier{chains: map[string]*chain{}, closed: map[uuid.UUID]bool{}, settled: math.MaxInt}
	if err := v.askStore(ctx, r); err != nil {
		return Verification{}, diag.Or(err, diag.JournalFailed)
	}
	var read Anchor
	anchored := read == earlier
	for m, err := range r.Read(ctx, Query{WithText: true, Checked: true}) {
		switch {
		case err == nil:
			v.check(m)
		case diag.CodeOf(err) != diag.JournalCorrupt:
			return v.Verification, diag.Or(err, diag.JournalFailed)
		case m.Version == 0:
			v.find(m, AlteredRecord, "%s", diag.Of(err).Detail)
		default:
			v.find(m, AlteredIndex, "%s", diag.Of(err).Detail)
			v.check(m)
		}
		if read = read.with(m); read.Markers <= v.settled {
			v.Digest = read
		}
		anchored = anchored || read == earlier
	}
	if !anchored {
		v.find(Marker{}, DigestMismatch, "the digest is of %d markers, which are not the oldest of the %d that are here", earlier.Markers, read.Markers)
	}
	for _, head := range v.heads {
		if c := v.chain(head.Source); c.seq < head.Seq {
			v.find(Marker{Source: head.Source, Seq: c.seq + 1}, MissingRecord, "the chain ends at %d of %d", c.seq, head.Seq)
		}
	}
	for _, c := range v.chains {
		if c.open != uuid.Nil {
			v.Unclosed++
		}
	}
	return v.Verification, nil
}

type verifier struct {
	Verification
	chains map[string]*chain
	closed map[uuid.UUID]bool

	heads   []Head
	settled int
}

// askStore takes what a store can tell beside its markers. It comes before they
// are read, so that what is appended meanwhile is no fault.
func (v *verifier) askStore(ctx context.Context, r Reader) (err error) {
	if store, ok := r.(interface {
		Heads(context.Context) ([]Head, error)
	}); ok {
		if v.heads, err = store.Heads(ctx); err != nil {
			return err
		}
	}
	if store, ok := r.(Inspector); ok {
		if v.Findings, err = store.Inspect(ctx); err == nil {
			v.settled, err = store.Settled(ctx)
		}
	}
	return err
}

// A chain is how far one source's markers have been followed.
type chain struct {
	seq, epoch uint64
	hash       history.Digest
	open       uuid.UUID // the transaction under way
	bracket    *Bracket  // nil once a fault has made replaying the rest of it pointless
}

func (v *verifier) chain(source string) *chain {
	if v.chains[source] == nil {
		v.chains[source] = &chain{}
	}
	return v.chains[source]
}

func (v *verifier) find(m Marker, fault Fault, detail string, args ...any) {
	v.Findings = append(v.Findings, Finding{fault, m.Source, m.Seq, m.Txn, diag.Printable(fmt.Sprintf(detail, args...))})
}

func (v *verifier) check(m Marker) {
	v.Markers++
	c := v.chain(m.Source)
	whole := v.checkLink(c, m)
	switch {
	case v.closed[m.Txn] && m.State.Closed():
		v.find(m, SecondClose, "%s after the transaction had closed", m.Event)
		return
	case v.closed[m.Txn]:
		v.find(m, IllegalTransition, "%s after the transaction had closed", m.Event)
		return
	case m.Txn != c.open:
		if c.open != uuid.Nil && whole {
			v.find(m, IllegalTransition, "transaction %s was still open", c.open)
		}
		v.Transactions++
		c.open, c.bracket = m.Txn, &Bracket{}
	}
	if !whole && m.Event != fsm.Open {
		c.bracket = nil
	}
	if c.bracket != nil && !v.replay(c.bracket, m) {
		c.bracket = nil
	}
	if m.State.Closed() {
		v.closed[m.Txn], c.open, c.bracket = true, uuid.Nil, nil
	}
}

// checkLink checks m against the marker before it, and reports whether none is missing between.
func (v *verifier) checkLink(c *chain, m Marker) bool {
	whole := m.Seq == c.seq+1
	switch {
	case m.Seq > c.seq+1:
		v.find(m, MissingRecord, "marker %d follows %d", m.Seq, c.seq)
	case !whole:
		v.find(m, AlteredRecord, "marker %d follows %d", m.Seq, c.seq)
	case m.Prev != c.hash:
		v.find(m, AlteredRecord, "the marker before it is not the one that it followed")
	}
	if !m.Intact() {
		v.find(m, AlteredRecord, "it does not match its hash")
	}
	if m.Epoch < c.epoch {
		v.find(m, StaleOwner, "epoch %d after %d", m.Epoch, c.epoch)
	}
	c.seq, c.hash, c.epoch = m.Seq, m.Hash, max(c.epoch, m.Epoch)
	return whole
}

func (v *verifier) replay(b *Bracket, m Marker) bool {
	failure := diag.Of(b.Replay(m))
	switch {
	case failure == nil && m.Outcome != nil && m.Outcome.Calls != b.Spent():
		v.find(m, AlteredRecord, "it counts %d calls of %d", m.Outcome.Calls, b.Spent())
	case failure == nil:
		return true
	case failure.Code == diag.CallLimit:
		v.find(m, OverspentBudget, "%s", failure.Detail)
	case failure.Code == diag.Internal || failure.Code == diag.JournalCorrupt:
		v.find(m, IllegalTransition, "%s", failure.Detail)
	default:
		v.find(m, IllegalTransition, "%s past the guard %s: %s", m.Event, string(failure.Code), failure.Detail)
	}
	return false
}
