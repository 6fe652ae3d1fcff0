// Package seeded makes property tests repeatable by default.
package seeded

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"
)

// Rapid fixes rapid's seed and number of checks until t ends, and returns that
// number. A flag or a RAPID_ variable of the user's wins. Flags are global, so
// t must not be parallel.
func Rapid(t testing.TB, checks int) int {
	defaultFlag(t, "seed", "1")
	defaultFlag(t, "nofailfile", "true")
	checks, _ = strconv.Atoi(defaultFlag(t, "checks", strconv.Itoa(checks))) // the flag has parsed it
	return checks
}

func defaultFlag(t testing.TB, name, value string) string {
	f := flag.Lookup("rapid." + name)
	_, given := os.LookupEnv("RAPID_" + strings.ToUpper(name))
	flag.Visit(func(set *flag.Flag) { given = given || set == f })
	if before := f.Value.String(); !given {
		t.Cleanup(func() { _ = f.Value.Set(before) })
		_ = f.Value.Set(value)
	}
	return f.Value.String()
}
