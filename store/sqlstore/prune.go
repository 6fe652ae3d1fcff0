package sqlstore

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/history"
)

// Prune shortens the tool results of all but the newest keep messages, and
// returns how many messages it changed. The originals stay in the log, where
// [Session.Replaced] finds them. Later messages lose their Bound parts.
//
// It offers each result's text to shorten, and takes the answer if that is
// shorter. The session is locked meanwhile, so shorten must not use the store.
func (s *Session) Prune(ctx context.Context, keep int, shorten func(text string) string) (changed int, err error) {
	err = s.edit(ctx, func(e *edit) error {
		v, err := s.surface(ctx, e.tx)
		if err != nil {
			return err
		}
		for i, m := range v.Messages {
			place := v.places[i]
			if i < len(v.Messages)-keep && m.Has(history.Result) {
				if short, ok := s.shortened(m, shorten); ok {
					changed, m = changed+1, short
					if err := e.put(ctx, place, place, pruned, m); err != nil {
						return err
					}
				}
			}
			if changed == 0 {
				continue
			}
			if err := e.unbind(ctx, place, m); err != nil {
				return err
			}
		}
		return e.fence(ctx)
	})
	if err != nil {
		return 0, err
	}
	return changed, nil
}

// shortened returns m with shorter results, if that can be done and leaves all
// else in it as it is.
func (s *Session) shortened(m history.Message, shorten func(string) string) (history.Message, bool) {
	cut := func(text string) string {
		if short := shorten(text); len(short) < len(text) {
			return short
		}
		return text
	}
	short := history.Message{Role: m.Role, Parts: slices.Clone(m.Parts)}
	if s.format == nil {
		for i, part := range short.Parts {
			if part.Kind == history.Result {
				short.Parts[i].Text = cut(part.Text)
			}
		}
		return short, !slices.Equal(short.Parts, m.Parts)
	}

	// Every format keeps a result's text in one JSON string, or in a few.
	short, err := s.format.Decode(mapStrings(m.Raw, func(text string) string {
		if slices.ContainsFunc(m.Parts, func(p history.Part) bool { return p.Kind == history.Result && strings.Contains(p.Text, text) }) {
			return cut(text)
		}
		return text
	}))
	sameButResults := slices.EqualFunc(m.Parts, short.Parts, func(a, b history.Part) bool {
		if a.Kind == history.Result {
			a.Text = b.Text
		}
		return a == b
	})
	return short, err == nil && short.Role == m.Role && sameButResults && !slices.Equal(short.Parts, m.Parts)
}

// mapStrings returns raw with the strings that could hold a result's text
// changed by f, and every other byte as it is.
func mapStrings(raw []byte, f func(string) string) []byte {
	d := jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	var out []byte
	copied := 0
	for {
		offset := int(d.InputOffset())
		token, err := d.ReadToken()
		if err != nil {
			return append(out, raw[copied:]...)
		}
		container, read := d.StackIndex(d.StackDepth())
		if isName := container == '{' && read%2 == 1; token.Kind() != '"' || isName {
			continue
		}
		text := token.String()
		if !slices.Contains([]string{"content", "output", "text"}, d.StackPointer().LastToken()) {
			continue
		}
		if changed := f(text); changed != text {
			start := offset + bytes.IndexByte(raw[offset:], '"')
			out, _ = jsontext.AppendQuote(append(out, raw[copied:start]...), changed) // bad UTF-8 becomes U+FFFD
			copied = int(d.InputOffset())
		}
	}
}
