package properties_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/google/uuid"
	"go.uber.org/goleak"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/history/responses"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/properties"
	"github.com/compactx/compactx/properties/internal/sim"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

// Every store that these tests open is closed by their end, so this shows that
// no goroutine outlives Close.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The engine gets many histories, and each real store or summariser a few. The
// race detector makes each about ten times dearer, and needs fewer.
var many, few = func() (int, int) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 150, 8
	}
	return 0, 25
}()

var wireFormats = []history.Format{openai.Format, responses.Format, anthropic.Format}

func TestEngine(t *testing.T) { properties.Run(t, properties.Suite{Histories: many}) }

func TestEngineOnStores(t *testing.T) {
	testdb.Each(t, func(t *testing.T, name string) {
		db := testdb.Open(t, name)
		properties.Run(t, properties.Suite{Journal: db, NewSource: sessions(db), Histories: few})
	})
}

func TestHost(t *testing.T) { properties.RunHost(t, properties.Suite{Histories: many}) }

func TestHostOnStores(t *testing.T) {
	testdb.Each(t, func(t *testing.T, name string) {
		db := testdb.Open(t, name)
		properties.RunHost(t, properties.Suite{Journal: db, NewSource: sessions(db), Histories: 4 * few})
	})
}

func TestEngineOnFiles(t *testing.T) {
	properties.Run(t, properties.Suite{NewSource: files(t), Formats: []history.Format{openai.Format}, Histories: few})
}

func TestEngineWithExtractive(t *testing.T) {
	properties.Run(t, properties.Suite{Summarizer: extractive.Summarizer{}, Histories: few})
}

func TestOurJournalsConform(t *testing.T) {
	t.Run("memory", func(t *testing.T) { conforms(t, properties.CheckJournal(t.Context(), new(store.Memory))) })
	testdb.Each(t, func(t *testing.T, name string) {
		conforms(t, properties.CheckJournal(t.Context(), testdb.Open(t, name)))
	})
}

func TestOurSourcesConform(t *testing.T) {
	check := func(t *testing.T, formats []history.Format, newSource properties.NewSource) {
		for _, format := range formats {
			conforms(t, properties.CheckSource(t.Context(), format, newSource))
		}
	}
	all := append([]history.Format{nil}, wireFormats...)
	t.Run("slice", func(t *testing.T) { check(t, all, slice) })
	t.Run("shelf", func(t *testing.T) { check(t, all, shelf) })
	t.Run("file", func(t *testing.T) { check(t, wireFormats, files(t)) })
	testdb.Each(t, func(t *testing.T, name string) { check(t, all, sessions(testdb.Open(t, name))) })
}

func TestOurSummarizersConform(t *testing.T) {
	t.Run("extractive", func(t *testing.T) { conforms(t, properties.CheckSummarizer(t.Context(), extractive.Summarizer{})) })
	for _, protocol := range mockprovider.Protocols {
		t.Run(protocol, func(t *testing.T) {
			s, err := client(protocol, new(mockprovider.Provider).Start(t, protocol))
			if err != nil {
				t.Fatal(err)
			}
			conforms(t, properties.CheckSummarizer(t.Context(), s))
			conforms(t, properties.CheckClient(t.Context(), func(url string) (txn.Summarizer, error) { return client(protocol, url) }))
		})
	}
}

func conforms(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func client(protocol, url string) (txn.Summarizer, error) {
	return provider.New(context.Background(), provider.Config{
		Protocol: provider.Protocol(protocol), BaseURL: url, Model: "mock", Limits: guard.Limits{Window: 8192},
	})
}

func shelf(h history.History) (properties.Subject, error) {
	s, err := sim.NewShelf(h)
	return properties.Subject{Source: s.Source, Append: s.Append, Set: s.Set}, err
}

func sessions(db *sqlstore.DB) properties.NewSource {
	ctx := context.Background()
	return func(h history.History) (properties.Subject, error) {
		s, err := db.Session(ctx, uuid.NewString(), sqlstore.SessionOptions{Format: h.Format})
		if err != nil {
			return properties.Subject{}, err
		}
		add := func(messages ...history.Message) error { return s.Append(ctx, messages...) }
		set := func(h history.History) error {
			if err := s.Clear(ctx); err != nil {
				return err
			}
			if err := s.SetHead(ctx, h.Tools, h.Head...); err != nil {
				return err
			}
			return add(h.Messages...)
		}
		return properties.Subject{Source: s, Append: add, Set: set}, set(h)
	}
}

// files keeps each history as JSON Lines.
func files(t *testing.T) properties.NewSource {
	dir := t.TempDir()
	return func(h history.History) (properties.Subject, error) {
		path := filepath.Join(dir, uuid.NewString()+".jsonl")
		write := func(mode int, messages []history.Message) error {
			f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o600)
			if err != nil {
				return err
			}
			defer f.Close()
			var lines bytes.Buffer
			for _, m := range messages {
				lines.WriteString(string(m.Raw) + "\n")
			}
			_, err = lines.WriteTo(f)
			return err
		}
		set := func(h history.History) error { return write(os.O_TRUNC, slices.Concat(h.Head, h.Messages)) }
		if err := set(h); err != nil {
			return properties.Subject{}, err
		}
		var open func() (properties.Subject, error)
		open = func() (properties.Subject, error) {
			s, err := file.Open(path, file.Options{KeepDir: filepath.Join(dir, "kept")})
			return properties.Subject{Source: s, Set: set, Reopen: open, Append: func(m ...history.Message) error { return write(os.O_APPEND, m) }}, err
		}
		return open()
	}
}
