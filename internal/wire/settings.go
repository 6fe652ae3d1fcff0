package wire

import (
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/txn"
)

// settingsBytes is within how much of its start a request has all its settings.
const settingsBytes = 1024

// settings writes how the model is to reason and what the provider is to cache.
//
// A replay exists to hit the provider's cache, which it does only with the settings
// of the conversation's own requests. Any other call is never sent twice.
func (p *Protocol) settings(b *body, req txn.Request) {
	t := b.target
	replaysOwn := req.Replay != nil && (req.Replay.Model == "" || req.Replay.Model == t.Model)
	keepsOwn := replaysOwn && (req.Warm || len(req.Replay.Settings) > 0)
	efforts := t.Effort != "" && t.takes(p.effortField) && (t.Insisted || !keepsOwn)
	if efforts {
		p.effort(b, t.Effort)
	}
	if !replaysOwn {
		if t.Era() == FromGPT56 && p != Messages && t.takes("prompt_cache_options") {
			b.literal(`"prompt_cache_options":{"mode":"explicit"},`)
		}
		return
	}
	if len(req.Replay.Settings) == 0 {
		return
	}
	for key, value := range b.parse(req.Replay.Settings).Members() {
		name := key.Text()
		budget, _ := value.Get("budget_tokens").Int()
		switch {
		case !t.takes(name), name == p.effortField && efforts:
		case name == "cache_control" && req.Lead != "": // a later part has no prefix in the cache, and would pay to put one there
		case budget >= req.MaxOutputTokens: // which the provider would refuse
		case name == "output_config": // it may also hold the schema of the agent's replies
			if effort := value.Get("effort"); effort.IsString() {
				p.effort(b, effort.Text())
			}
		default:
			b.member(name, value)
		}
	}
}

func (p *Protocol) effort(b *body, effort string) {
	b.quote(p.effortField).literal(`:`)
	if p == Chat {
		b.quote(effort).literal(`,`)
	} else {
		b.literal(`{"effort":`).quote(effort).literal(`},`)
	}
}

func (b *body) member(name string, value jsontree.Value) {
	b.quote(name).literal(`:`).json(value.Raw()).literal(`,`)
}
