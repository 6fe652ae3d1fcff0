package proof

import (
	"sync/atomic"

	"github.com/compactx/compactx/diag"
)

// Disclosure says what a [Consent] gives up. Show it before asking for one.
const Disclosure = "Visible-history compaction leaves the model's encrypted reasoning, and the notes " +
	"embedded in it, out of the summary. Details that appear only there are lost to the checkpoint."

// PolicyDisclosure says what a standing consent gives up. Show it before asking for one.
const PolicyDisclosure = Disclosure + " As a policy, it also leaves that reasoning out of what later turns send to the model."

// A Consent lets one compaction of one source, on one model, summarise only
// the visible history. That compaction spends it, however it ends.
type Consent struct {
	source, model string
	spent         atomic.Bool
}

// Grant returns a consent for the source with the given ID and the
// summariser's model.
func Grant(source, model string) *Consent { return &Consent{source: source, model: model} }

// Covers returns [diag.ConsentInvalid] unless c is unspent and was granted for
// this source and model.
func (c *Consent) Covers(source, model string) error {
	if c.source != source || c.model != model || c.spent.Load() {
		return diag.New(diag.ConsentInvalid, "")
	}
	return nil
}

// Spend is [Consent.Covers], and succeeds at most once.
func (c *Consent) Spend(source, model string) error {
	if err := c.Covers(source, model); err != nil {
		return err
	}
	if c.spent.Swap(true) {
		return diag.New(diag.ConsentInvalid, "")
	}
	return nil
}
