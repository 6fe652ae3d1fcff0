package proxy

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// hungUp is a connection to a server that takes a request's head and no more.
type hungUp struct {
	net.Conn
	written bool
}

func (c *hungUp) Write(data []byte) (int, error) {
	if c.written {
		return 0, syscall.EPIPE
	}
	c.written = true
	return c.Conn.Write(data)
}

func TestAnAnswerIsHeardAfterItsUploadFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			_, _ = http.ReadRequest(bufio.NewReader(theirs))
			time.Sleep(time.Millisecond)
			_, _ = io.WriteString(theirs, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
		}()
		transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return patientConn{&hungUp{Conn: ours}}, nil
		}}
		resp, err := (&http.Client{Transport: transport}).Post("http://upstream.invalid", "text/plain", bytes.NewReader(make([]byte, 1<<20)))
		time.Sleep(2 * lastWords) // for the connection's goroutines to end
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusRequestEntityTooLarge {
			t.Error(resp.Status)
		}
	})
}
