package sluice

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// Patterns returns a copy of the subscription's patterns.
func (s *Subscription) Patterns() []string {
	s.optionsMu.Lock()
	defer s.optionsMu.Unlock()
	return slices.Clone(s.options.Patterns)
}

// SetPatterns replaces the patterns, perhaps with none, and returns once the broker has. It is one
// step: what matches both before and after is neither missed nor repeated, and stays in order.
// Messages that were already on their way still arrive. The handler may call it.
//
// While the client is reconnecting it waits, unless it only removes patterns. A refusal changes
// nothing. If ctx ends first, either list may hold until the next call.
func (s *Subscription) SetPatterns(ctx context.Context, patterns ...string) error {
	if err := cmp.Or(checkPatterns(patterns), ctx.Err()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	var err error
	select {
	case s.changing <- struct{}{}:
		err = s.changePatterns(ctx, append([]string{}, patterns...))
		<-s.changing
	case <-ctx.Done():
		err = ctx.Err()
	}
	if s.life.Err() != nil {
		return cmp.Or(s.err(), ErrClosed)
	}
	return err
}

// changePatterns takes over patterns. A reconnect gets new ones only once a broker has accepted
// them, as a refusal then would end the subscription.
func (s *Subscription) changePatterns(ctx context.Context, patterns []string) error {
	onlyRemoves := isSubset(patterns, s.Patterns())
	for list := encodeJSON(patterns); ; {
		f := s.keepPatterns(patterns, onlyRemoves)
		_, err := f.conn.call(ctx, f.command("FLOW.PATTERNS", list))
		if err == nil && s.keepPatterns(patterns, true) == f {
			return nil
		}
		if errors.Is(err, ErrInvalid) {
			err = cmp.Or(f.failure(), err)
		}
		if err != nil && (!interrupted(err) || !s.lasting) {
			return err
		}
		if onlyRemoves {
			return nil
		}
		select {
		case <-f.conn.life.Done():
		case <-ctx.Done():
		}
		if _, err := s.client.connected(ctx); err != nil {
			return err
		}
	}
}

// keepPatterns returns the latest flow. With keep, every later one opens with patterns.
func (s *Subscription) keepPatterns(patterns []string, keep bool) *flow {
	s.optionsMu.Lock()
	defer s.optionsMu.Unlock()
	if keep {
		s.options.Patterns = patterns
	}
	return s.opened
}

// isSubset may wrongly say no if part has repeats. It sorts whole.
func isSubset(part, whole []string) bool {
	if len(part) > len(whole) {
		return false
	}
	slices.Sort(whole)
	return !slices.ContainsFunc(part, func(pattern string) bool {
		_, found := slices.BinarySearch(whole, pattern)
		return !found
	})
}
