package excerpt

import (
	"slices"
	"testing"
)

func TestIdentifiersAreNamesAndNotQuantities(t *testing.T) {
	got := slices.Collect(Identifiers("loadAll took 107ms and 2048MiB, at 12345ab in max_rows; ordinary 100000 words"))
	if want := []string{"loadAll", "12345ab", "max_rows"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
