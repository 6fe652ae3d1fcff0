package provider

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"charm.land/catwalk/pkg/catwalk"
	"charm.land/catwalk/pkg/embedded"

	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/txn"
)

// A Model is what is known of a model. A limit of zero is unknown.
type Model struct {
	Window          int
	MaxInputTokens  int
	MaxOutputTokens int
	Images          bool       // it reads images
	Price           *txn.Price // nil if unknown
}

// Lookup finds a model in the catalogue that is compiled in, Charm's catwalk.
// The name may have or lack a date, as in claude-haiku-4-5-20251001. Where
// several providers list a model, its maker's figures count, or else those
// with the smallest window.
func Lookup(name string) (Model, bool) { return lookup(wire.Target{Model: name}) }

var catalogue = sync.OnceValue(embedded.GetAll)

var makers = []catwalk.InferenceProvider{
	catwalk.InferenceProviderOpenAI, catwalk.InferenceProviderAnthropic, catwalk.InferenceProviderGemini,
	catwalk.InferenceProviderDeepSeek, catwalk.InferenceProviderXAI,
}

// lookup is Lookup with a preference for the provider at the target's host.
func lookup(t wire.Target) (Model, bool) {
	type listing struct {
		Model
		rank int
	}
	var listings []listing
	wanted := undated(t.Model)
	for _, p := range catalogue() {
		for _, m := range p.Models {
			if m.ContextWindow <= 0 || !strings.EqualFold(undated(m.ID), wanted) {
				continue
			}
			rank := 2 * distance(p, t)
			if !strings.EqualFold(m.ID, t.Model) {
				rank++
			}
			listings = append(listings, listing{listed(p, m), rank})
		}
	}
	if len(listings) == 0 {
		return Model{}, false
	}
	return slices.MinFunc(listings, func(a, b listing) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.Window, b.Window))
	}).Model, true
}

// distance is 0 for the target's own provider, 1 for a maker and 2 for any other.
func distance(p catwalk.Provider, t wire.Target) int {
	if u, err := url.Parse(p.APIEndpoint); err == nil && u.Host != "" && t.In(u.Hostname()) {
		return 0
	}
	if slices.Contains(makers, p.ID) {
		return 1
	}
	return 2
}

var date = regexp.MustCompile(`-(20\d{6}|20\d\d-\d\d-\d\d)$`)

func undated(name string) string {
	if !strings.Contains(name, "-20") {
		return name
	}
	return date.ReplaceAllString(name, "")
}

func listed(p catwalk.Provider, m catwalk.Model) Model {
	model := Model{Window: int(m.ContextWindow), MaxOutputTokens: int(m.DefaultMaxTokens), Images: m.SupportsImages}
	if p.ID == catwalk.InferenceProviderOpenAI && strings.HasPrefix(m.ID, "gpt-5") {
		// These keep room for their longest output, whatever cap is asked for.
		model.MaxInputTokens = model.Window - model.MaxOutputTokens
	}
	// The catalogue writes an unknown price as zero.
	if m.CostPer1MIn > 0 {
		model.Price = &txn.Price{Input: m.CostPer1MIn, Output: m.CostPer1MOut}
	}
	return model
}
