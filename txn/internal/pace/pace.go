// Package pace keeps calls within a provider's limits on rate.
//
// Providers keep a bucket for each limit, which calls drain and time refills, and
// they say in each response how full it was. An [Account] keeps a copy of those
// buckets. Where the copy is unsure it errs towards sending: a refusal is free and
// puts the copy right, while a needless wait is never noticed.
package pace

import (
	"maps"
	"sync"
	"time"

	"github.com/compactx/compactx/txn/internal/spec"
)

// forgetAfter is how long an account that makes no call is remembered.
const forgetAfter = time.Hour

// A Registry holds the accounts that are in use. The zero value is ready to use.
type Registry struct {
	mu       sync.Mutex
	accounts map[payer]*Account
	swept    time.Time
}

// A payer has limits of its own. Providers keep them apart for each model.
type payer struct{ provider, account, model string }

// For returns the account that a route's calls are charged to.
func (r *Registry) For(route spec.Route) *Account {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.accounts == nil {
		r.accounts = map[payer]*Account{}
	}
	if time.Since(r.swept) > forgetAfter {
		r.swept = time.Now()
		maps.DeleteFunc(r.accounts, func(_ payer, a *Account) bool { return a.idle() })
	}
	key := payer{route.Provider, route.Account, route.Model}
	if r.accounts[key] == nil {
		r.accounts[key] = &Account{used: time.Now()}
	}
	return r.accounts[key]
}

// An Account paces the calls of one payer. It is safe for concurrent use.
type Account struct {
	mu               sync.Mutex
	tokens, requests bucket
	countsCap        bool
	notBefore        time.Time // as a refusal advised
	used             time.Time
	issued           int // tickets
}

// A Ticket lets one call be sent.
type Ticket struct {
	number int
	at     time.Time
	tokens int // that were taken for it
}

func (a *Account) idle() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.Since(a.used) > forgetAfter
}

// Limit returns the most tokens that the account may use in a minute, or 0 if that
// is not known, and whether a call's output cap counts among them.
func (a *Account) Limit() (tokens int, countsCap bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return int(a.tokens.limit), a.countsCap
}

// Take returns a ticket for a call, or else how long it is until there may be one.
func (a *Account) Take(input, outputCap int) (Ticket, time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, cost := time.Now(), spec.Allowance{CountsCap: a.countsCap}.Cost(input, outputCap)
	a.used = now
	if wait := max(a.notBefore.Sub(now), a.tokens.wait(now, cost), a.requests.wait(now, 1)); wait > 0 {
		return Ticket{}, wait
	}
	a.issued++
	a.requests.take(now, 1)
	return Ticket{number: a.issued, at: now, tokens: a.tokens.take(now, cost)}, 0
}

// Served takes in what a provider said of its limits when it accepted a call. That
// is as old as the call, so it knows nothing of later ones and can only lower the copy.
func (a *Account) Served(t Ticket, said spec.Allowance) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.learn(said, t.at, t.number == a.issued)
}

// Refused gives back a ticket whose call was not served, and takes in what the
// provider said, which is fresh. No call gets a ticket until the advised wait is over.
func (a *Account) Refused(t Ticket, said spec.Allowance, advised time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	a.tokens.take(now, -t.tokens)
	a.learn(said, now, true)
	if until := now.Add(advised); until.After(a.notBefore) {
		a.notBefore = until
	}
}

func (a *Account) learn(said spec.Allowance, asOf time.Time, latest bool) {
	if said.Tokens.Limit > 0 {
		a.countsCap = said.CountsCap
	}
	a.tokens.learn(said.Tokens, asOf, latest)
	a.requests.learn(said.Requests, asOf, latest)
}

// A bucket is a copy of one of the provider's. With no limit, it holds nothing up.
type bucket struct {
	limit, perSecond float64
	level            float64 // at the time below
	at               time.Time
}

func (b *bucket) levelAt(now time.Time) float64 {
	return min(b.limit, b.level+b.perSecond*now.Sub(b.at).Seconds())
}

// wait returns how long it is until the bucket holds cost, or is as full as it gets.
func (b *bucket) wait(now time.Time, cost int) time.Duration {
	lacking := min(float64(cost), b.limit) - b.levelAt(now)
	if b.limit == 0 || lacking <= 0 {
		return 0
	}
	return time.Duration(lacking/b.perSecond*float64(time.Second)) + time.Millisecond
}

// take returns how much it took, which is nothing until the limit is known.
func (b *bucket) take(now time.Time, cost int) int {
	if b.limit == 0 {
		return 0
	}
	b.level, b.at = b.levelAt(now)-float64(cost), now
	return cost
}

func (b *bucket) learn(said spec.Bucket, asOf time.Time, latest bool) {
	if said.Limit <= 0 {
		return
	}
	theirs := bucket{limit: float64(said.Limit), level: float64(said.Remaining), at: asOf}
	// A limit is for a minute, unless the time until it is full again shows a shorter one.
	// That time is rounded up, so the best rate that it has shown is the nearest.
	theirs.perSecond = theirs.limit / time.Minute.Seconds()
	if theirs.limit == b.limit {
		theirs.perSecond = b.perSecond
	}
	if said.Reset > 0 {
		theirs.perSecond = max(theirs.perSecond, (theirs.limit-theirs.level)/said.Reset.Seconds())
	}
	now := time.Now()
	level := theirs.levelAt(now)
	if !latest && b.limit > 0 {
		level = min(level, b.levelAt(now))
	}
	*b = bucket{theirs.limit, theirs.perSecond, level, now}
}
