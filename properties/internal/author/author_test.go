package author

import "testing"

func FuzzParseTurn(f *testing.F) {
	for _, seed := range []string{"ask:2", "sealed-summary:1", "tool:0", "tool", ":", "say:+3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		turn, err := ParseTurn(word)
		if err != nil {
			return
		}
		if again, err := ParseTurn(turn.String()); again != turn {
			t.Errorf("%q became %v, and then %v: %v", word, turn, again, err)
		}
	})
}
