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
	Reasons         bool       // it may reason before it answers
	LowEffort       bool       // it can be asked to reason little
	Price           *txn.Price // nil if unknown
}

// Lookup finds a model in the catalogue that is compiled in, Charm's catwalk.
// The name may have or lack a date, as in claude-haiku-4-5-20251001. Where
// several providers list a model, its maker's figures count, or else those
// with the smallest window. A name that only one reseller lists is not found,
// as it may stand for another model there. A model that is newer than the
// catalogue has the limits of the newest in its family, and no price.
func Lookup(name string) (Model, bool) {
	t := wire.Target{Model: name}
	if model, found := lookup(t); found {
		return model, true
	}
	return successor(t)
}

var catalogue = sync.OnceValue(embedded.GetAll)

// makers are the providers that make models, and the clouds that serve them unchanged.
var makers = append([]catwalk.InferenceProvider{
	catwalk.InferenceProviderOpenAI, catwalk.InferenceProviderAnthropic, catwalk.InferenceProviderGemini,
	catwalk.InferenceProviderDeepSeek, catwalk.InferenceProviderXAI, catwalk.InferenceProviderZAI,
	catwalk.InferenceProviderMoonshot, catwalk.InferenceProviderMiniMax,
}, clouds...)

var clouds = []catwalk.InferenceProvider{catwalk.InferenceProviderAzure, catwalk.InferenceProviderBedrock, catwalk.InferenceProviderVertexAI}

// A standing ranks a provider's listing. The lowest wins.
type standing int

const (
	host standing = iota // it serves the target
	maker
	reseller
)

func standingOf(p catwalk.Provider, t wire.Target) standing {
	if u, err := url.Parse(p.APIEndpoint); err == nil && u.Host != "" && t.In(u.Hostname()) {
		return host
	}
	if slices.Contains(makers, p.ID) {
		return maker
	}
	return reseller
}

// A listing is what one provider says of a model.
type listing struct {
	Model
	provider catwalk.InferenceProvider
	standing standing
	inexact  int // 1 if its name has another date
}

// lookup finds a model that the catalogue lists, with a preference for the provider
// at the target's host.
func lookup(t wire.Target) (Model, bool) {
	listings := listingsOf(t)
	if len(listings) == 0 {
		return Model{}, false
	}
	best := slices.MinFunc(listings, func(a, b listing) int {
		return cmp.Or(cmp.Compare(a.standing, b.standing), cmp.Compare(a.inexact, b.inexact), cmp.Compare(a.Window, b.Window))
	})
	if best.standing == reseller && !slices.ContainsFunc(listings, func(l listing) bool { return l.provider != best.provider }) {
		return Model{}, false
	}
	return best.Model, true
}

func listingsOf(t wire.Target) (listings []listing) {
	wanted := undated(t.Model)
	for _, p := range catalogue() {
		for _, m := range p.Models {
			if m.ContextWindow <= 0 || !strings.EqualFold(undated(m.ID), wanted) {
				continue
			}
			l := listing{Model: listed(p, m), provider: p.ID, standing: standingOf(p, t)}
			if !strings.EqualFold(m.ID, t.Model) {
				l.inexact = 1
			}
			listings = append(listings, l)
		}
	}
	return listings
}

var date = regexp.MustCompile(`-(20\d{6}|20\d\d-\d\d-\d\d)$`)

func undated(name string) string {
	if !strings.Contains(name, "-20") {
		return name
	}
	return date.ReplaceAllString(name, "")
}

// OpenAI's models that take more than longContext tokens of input charge more for
// a call that has it.
const longContext, longInputFactor, longOutputFactor = 272_000, 2, 1.5

func listed(p catwalk.Provider, m catwalk.Model) Model {
	model := Model{
		Window: int(m.ContextWindow), MaxOutputTokens: int(m.DefaultMaxTokens), Images: m.SupportsImages,
		Reasons: m.CanReason, LowEffort: slices.Contains(m.ReasoningLevels, lowEffort),
	}
	gpt := p.ID == catwalk.InferenceProviderOpenAI && m.CanReason && strings.HasPrefix(m.ID, "gpt-")
	if gpt { // these keep room for their longest output, whatever cap is asked for
		model.MaxInputTokens = model.Window - model.MaxOutputTokens
	}
	if m.CostPer1MIn > 0 { // the catalogue writes an unknown price as zero
		price := &txn.Price{Input: m.CostPer1MIn, Output: m.CostPer1MOut}
		if gpt && model.MaxInputTokens > longContext {
			price.LongAbove, price.LongInput, price.LongOutput = longContext, longInputFactor*price.Input, longOutputFactor*price.Output
		}
		model.Price = price
	}
	return model
}
