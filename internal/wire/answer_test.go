package wire

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/compactx/compactx/marker"
)

func TestAnAnswerReadsBackWhateverItsText(t *testing.T) {
	a := Answer{Model: `m"`, Text: "100%s \"done\"\n\ndata: [DONE]\r\n\u2028要約\\", Usage: marker.Usage{Input: 7, Output: 3}}
	for _, p := range Protocols {
		for _, streamed := range []bool{true, false} {
			body := p.Write(a, streamed)
			reply, err := p.Read(&http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, func() {})
			if err != nil || reply.Text != a.Text || reply.Finish != marker.FinishStop || reply.Usage.Input != 7 || reply.Usage.Output != 3 {
				t.Errorf("%+v, %v, from %s", reply, err, body)
			}
		}
	}
}
