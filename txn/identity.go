package txn

import (
	"context"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/proof"
)

// previewPrefix starts the ID of every source that Preview returns. A real
// source's ID may start so too, so the prefix alone proves nothing.
const previewPrefix = "preview:"

// Preview returns a source that reads as src does and discards what is applied
// to it. Compacting it makes and journals the checkpoint, changes nothing, and
// leaves summaries that a later compaction of src reuses. A proof or a consent
// for src covers it.
func Preview(src Source) Source { return preview{src} }

// PreviewID returns the ID under which previews of a source are journaled.
func PreviewID(source string) string { return previewPrefix + source }

type preview struct{ of Source }

func (p preview) ID() string { return PreviewID(p.of.ID()) }

func (p preview) Snapshot(ctx context.Context) (Snapshot, error) {
	s, err := p.of.Snapshot(ctx)
	if s.PreviewOf == "" { // a preview of a preview is paid for by the same source
		s.PreviewOf = p.of.ID()
	}
	return s, err
}

func (p preview) Replaced(ctx context.Context, visit func(history.Message)) error {
	if visitAll := replaced(ctx, p.of); visitAll != nil {
		return visitAll(visit)
	}
	return nil
}

func (preview) Apply(context.Context, history.Replacement) error { return nil }

// An identity is who a source is to the engine. It is resolved once for each
// run, and nothing else looks at a source's type or at the shape of its ID.
type identity struct {
	id      string // names its lease and its markers
	payer   string // is the source that a proof or a consent must name
	preview bool   // nothing is ever applied to it
}

// identify asks the source's snapshot whether it is a preview, since a host may
// have wrapped a preview in a type of its own.
func identify(ctx context.Context, src Source) (identity, error) {
	who := identity{id: src.ID(), payer: src.ID()}
	if !strings.HasPrefix(who.id, previewPrefix) {
		return who, nil
	}
	s, err := snapshot(ctx, src)
	if s.PreviewOf != "" {
		who.payer, who.preview = s.PreviewOf, true
	}
	return who, err
}

// consented returns the ID to check a consent against. One for a preview may
// have been granted under either of its IDs.
func (who identity) consented(consent *proof.Consent, model string) string {
	if consent.Covers(who.id, model) == nil {
		return who.id
	}
	return who.payer
}
