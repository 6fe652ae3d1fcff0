package main

import (
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
)

// A moment is a flag's value: a time, a date, or an age such as 90m or 30d.
type moment time.Time

func (m *moment) Set(text string) error {
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*m = moment(t)
			return nil
		}
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		*m = moment(time.Now().AddDate(0, 0, -int(days)))
		return nil
	}
	age, err := time.ParseDuration(text)
	if err != nil || age < 0 {
		return errors.New("want an age such as 90m or 30d, a date such as 2027-01-31, or an RFC 3339 time")
	}
	*m = moment(time.Now().Add(-age))
	return nil
}

func (m *moment) String() string {
	if time.Time(*m).IsZero() {
		return ""
	}
	return time.Time(*m).Format(time.RFC3339)
}

func (*moment) Type() string { return "when" }
