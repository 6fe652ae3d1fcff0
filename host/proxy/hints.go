package proxy

import (
	"strings"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/txn"
)

// diagnose returns an error's diagnostic, with a hint that suits this proxy. separate
// says that the error is of the separate summariser, and not of upstream.
func (c *Config) diagnose(err error, separate bool) *diag.Error {
	e := *diag.Of(err)
	if hint := c.hint(e.Code); hint != "" && !separate {
		// The engine may have replaced the catalogue's hint or added to it, and its words stay.
		e.Hint = strings.Replace(e.Hint, e.Code.Entry().Hint, hint, 1)
	}
	if !separate {
		e.Hint = strings.ReplaceAll(e.Hint, term.BaseURL, term.Upstream)
	}
	if c.RewordHint != nil {
		e.Hint = c.RewordHint(e.Hint)
	}
	return &e
}

// hint stands in for those of the catalogue that name a setting which a proxy lacks,
// or advise one that this proxy has. It is "" for the others.
func (c *Config) hint(code diag.Code) string {
	const otherModel = "Have the client use another model"
	tree := only(c.Options.Strategy == txn.Fold, ", or use "+term.TreeStrategy)
	window := limitAdvice(c.Limits.Window, term.ContextWindow)
	switch code {
	case diag.ConnectionLost:
		return "Check " + term.Upstream + ", and the network."
	case diag.AuthFailed:
		return "Check the client's key, and that it belongs to " + term.Upstream + "."
	case diag.QuotaExceeded:
		return "Top up the account."
	case diag.ModelNotFound:
		return "Check the client's model and " + term.Upstream + ". Some relays answer a large request this way: then lower " + term.BodyLimit + "."
	case diag.RequestRejected:
		return "Check that " + term.Upstream + " is the provider's final address. If the model takes less than it was sent, " +
			window + " and " + limitAdvice(c.Limits.MaxOutputTokens, term.OutputLimit) + "."
	case diag.ContextOverflow:
		return "To send less at once, " + window + tree + "."
	case diag.BodyTooLarge:
		return "To send less at once, lower " + term.BodyLimit + tree + "."
	case diag.InputDropped:
		return "The server gives the model less than it says: " + window + "." +
			only(!c.Options.IgnoreCounts, " If it is only its counts that are wrong, use "+term.IgnoreCounts+".")
	case diag.ReplayScopeMismatch, diag.ConsentRequired:
		return "Have the client use the account and the model that began the conversation" + only(!c.VisibleHistory, ", or use "+term.Consent) + "."
	case diag.SummaryToolCall:
		return otherModel + tree + "."
	case diag.SummaryRefused, diag.NotASummary:
		return otherModel + ", or try again."
	case diag.NotSmaller:
		return "Leave the conversation as it is: it is no longer than its summary."
	}
	return ""
}

// limitAdvice says how to bring a limit down to the model's. It is 0 unless it is set.
func limitAdvice(limit int, name string) string {
	if limit == 0 {
		return "set " + name
	}
	return "lower " + name
}

func only(applies bool, advice string) string {
	if !applies {
		return ""
	}
	return advice
}
