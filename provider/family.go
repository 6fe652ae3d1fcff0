package provider

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"charm.land/catwalk/pkg/catwalk"

	"github.com/compactx/compactx/internal/wire"
)

// maxGenerations is how far a version may be ahead of the catalogue. A larger
// number in a name is more likely a size.
const maxGenerations = 2

// A lineage is a model's name taken apart: claude-opus-4-8 has the words claude and
// opus, and the version 4, 8.
type lineage struct {
	words   []string
	version []int
}

var namePart = regexp.MustCompile(`\d+|[a-z]+`)

func lineageOf(name string) (l lineage) {
	name = undated(name[strings.LastIndexByte(name, '/')+1:])
	for _, part := range namePart.FindAllString(strings.ToLower(name), -1) {
		if n, err := strconv.Atoi(part); err == nil {
			l.version = append(l.version, n)
		} else {
			l.words = append(l.words, part)
		}
	}
	return l
}

// successor describes a model that is newer than any of its family in the
// catalogue, as the newest of those. Windows have only ever grown; prices go either way.
func successor(t wire.Target) (Model, bool) {
	wanted := lineageOf(t.Model)
	if len(wanted.words) == 0 || len(wanted.version) == 0 {
		return Model{}, false
	}
	model, version := newest(func(l lineage) bool { return slices.Equal(l.words, wanted.words) })
	if version == nil {
		model, version = newest(func(l lineage) bool { return l.words[0] == wanted.words[0] })
	}
	if version == nil || slices.Compare(wanted.version, version) <= 0 || wanted.version[0] > version[0]+maxGenerations {
		return Model{}, false
	}
	model.Price = nil
	return model, true
}

// newest returns the latest of the makers' models in a family, and its version. Of
// several, it returns the one with the smallest window.
func newest(related func(lineage) bool) (model Model, version []int) {
	for _, p := range catalogue() {
		if !slices.Contains(makers, p.ID) || slices.Contains(clouds, p.ID) {
			continue
		}
		for _, m := range slices.DeleteFunc(slices.Clone(p.Models), func(m catwalk.Model) bool { return m.ContextWindow <= 0 }) {
			l := lineageOf(m.ID)
			if len(l.words) == 0 || len(l.version) == 0 || !related(l) {
				continue
			}
			if order := slices.Compare(l.version, version); order > 0 || order == 0 && int(m.ContextWindow) < model.Window {
				model, version = listed(p, m), l.version
			}
		}
	}
	return model, version
}
