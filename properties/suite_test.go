package properties

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/properties/internal/sim"
)

func TestEveryCodeOfTheEngineIsDemanded(t *testing.T) {
	demanded := slices.Concat(engineCodes, sourceCodes, []diag.Code{diag.TransactionUnknown, diag.OutputFailed}) // those two are the audit's
	for _, path := range []string{"../diag/engine.go", "../diag/provider.go"} {
		source, err := os.ReadFile(path)
		codes := regexp.MustCompile(`Code = "(.+)"`).FindAllSubmatch(source, -1)
		if len(codes) == 0 {
			t.Fatalf("%s has no codes: %v", path, err)
		}
		for _, code := range codes {
			if !slices.Contains(demanded, diag.Code(code[1])) {
				t.Errorf("the suite does not demand that %s is reached", code[1])
			}
		}
	}
}

func TestWhatWasNeverReachedIsListed(t *testing.T) {
	missed := Suite{}.unreached(&sim.Stage{Codes: map[diag.Code]int{diag.Busy: 1}})
	if want := len(fsm.Transitions()) + len(engineCodes) + len(sourceCodes) + len(paths) - 1; len(missed) != want {
		t.Errorf("%d are listed, of %d: %v", len(missed), want, missed)
	}
}
