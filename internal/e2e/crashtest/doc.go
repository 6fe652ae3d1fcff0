// Package crashtest holds the tests that build the real binary and then kill
// it, race it against itself, or take its disk away. Its provider is the mock.
package crashtest
