package host

import (
	"context"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/txn"
)

// An Account is who pays for a history's summaries at one moment.
type Account struct {
	// Summarizer is on that account. Nil means [Agent.Summarizer].
	Summarizer txn.Summarizer
	// Proof covers it. Nil means [Agent.Proof].
	Proof *proof.Proof
}

// A ProofLedger is a journal that remembers which sources have had a proof, as
// the bundled ones do. With any other, only the process that saw the proof knows.
type ProofLedger interface {
	// MarkProven durably notes that the source has had a proof.
	MarkProven(ctx context.Context, source string) error
	// Proven reports whether MarkProven was ever called for the source.
	Proven(ctx context.Context, source string) (bool, error)
}

// account returns who pays for the agent now.
func (o *operation) account(ctx context.Context) (account Account, err error) {
	if selected := o.host.config.Account; selected != nil {
		if account, err = selected(ctx, o.source); err != nil {
			return account, diag.Or(err, diag.ProofRequired)
		}
	}
	if account.Summarizer == nil {
		account.Summarizer = o.Summarizer
	}
	if account.Proof == nil {
		account.Proof = o.Proof
	}
	if account.Proof != nil {
		o.noteProof(ctx)
	}
	return account, nil
}

// noteProof remembers that the history has had a proof, whether or not it is
// ever compacted under that one.
func (o *operation) noteProof(ctx context.Context) {
	o.proven.Store(true)
	ledger, ok := o.host.config.Journal.(ProofLedger)
	if !ok || o.provenInLedger.Load() {
		return
	}
	if err := ledger.MarkProven(ctx, o.source.ID()); err != nil { // the next request tries again
		o.warn(ctx, "proof not noted", "code", string(diag.Or(err, diag.JournalFailed).Code))
		return
	}
	o.provenInLedger.Store(true)
}

// allowUnproven refuses to spend with no proof on a history that needs one.
// Otherwise a revocation could be undone by forgetting to pass the next proof.
func (o *operation) allowUnproven(ctx context.Context) (err error) {
	if o.host.config.RequireProof {
		return diag.New(diag.ProofRequired, "the host requires one for every history")
	}
	proven := o.proven.Load()
	if ledger, ok := o.host.config.Journal.(ProofLedger); ok && !proven {
		if proven, err = ledger.Proven(ctx, o.source.ID()); err != nil {
			return diag.Or(err, diag.JournalFailed)
		}
	}
	if proven {
		return diag.New(diag.ProofRequired, "this history has had one")
	}
	return nil
}

// needsProof reports whether only another proof could cure a failure.
func needsProof(code diag.Code) bool {
	return code == diag.ProofRequired || code == diag.ProofRevoked || code == diag.ProofExpired || code == diag.ProofMismatch
}
