package claude

import (
	"cmp"
	"slices"
)

// withStrays adds to a chain what its replies have on side branches. Calls made
// at once each have their own result as a child, and a chain passes only one.
// It looks only at records after the given line.
func (t *tree) withStrays(chain []*record, after int) []*record {
	type place struct {
		index int    // of the record on the chain that it follows
		reply string // the last one so far
		stray bool
	}
	var (
		places   = make(map[*record]place, len(chain))
		callers  = map[string]place{}
		answered = map[[2]string]bool{} // by reply and call
		strays   = map[int][]*record{}
	)
	put := func(r *record, p place) {
		places[r] = p
		for _, call := range r.calls {
			if r.kind == reply {
				callers[call] = p
			} else {
				answered[[2]string{p.reply, call}] = true
			}
		}
	}
	var p place
	for i, r := range chain {
		p.index = i
		if r.kind == reply {
			p.reply = cmp.Or(r.reply, r.id)
		}
		put(r, p)
	}
	for _, r := range t.records {
		if _, placed := places[r]; placed || r.line <= after {
			continue
		}
		parent := t.byID[r.parent]
		p, ok := places[parent]
		switch {
		case r.kind == reply:
			ok = ok && r.reply != "" && r.reply == p.reply
		case len(r.calls) > 0:
			if !ok || !slices.Contains(parent.calls, r.calls[0]) {
				p, ok = callers[r.calls[0]]
			}
			ok = ok && !answered[[2]string{p.reply, r.calls[0]}]
		default:
			ok = ok && p.stray && r.kind != prompt
		}
		if ok {
			p.stray = true
			put(r, p)
			strays[p.index] = append(strays[p.index], r)
		}
	}
	all := make([]*record, 0, len(places))
	for i, r := range chain {
		all = append(append(all, r), strays[i]...)
	}
	return all
}
