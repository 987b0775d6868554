package sluice

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/internal/topic"
	"github.com/sluicemq/sluice/internal/wire"
)

// Overflow says what the broker does when a subscription's buffer is full.
type Overflow string

const (
	// OverflowDrop, the default, drops the oldest messages. [Message.Dropped] says how many.
	OverflowDrop Overflow = "drop"
	// OverflowDisconnect ends the subscription with [ErrSlow].
	OverflowDisconnect Overflow = "disconnect"
	// OverflowBlock makes publishers wait. A wait that runs out ends the subscription with [ErrSlow].
	OverflowBlock Overflow = "block"
)

// SubscribeOption changes a setting of [Client.Subscribe].
type SubscribeOption func(*subscribeOptions)

type subscribeOptions struct {
	wire.LiveOptions
	isInbox bool
}

// AlsoMatching adds patterns. A message arrives once, however many of them match.
func AlsoMatching(patterns ...string) SubscribeOption {
	return func(o *subscribeOptions) { o.Patterns = append(o.Patterns, patterns...) }
}

// OnOverflow chooses what happens when the handler falls too far behind.
func OnOverflow(policy Overflow) SubscribeOption {
	return func(o *subscribeOptions) { o.Overflow = wire.Overflow(policy) }
}

// BufferBytes sets how much may wait for the subscription in the broker. The default is 16 MiB.
func BufferBytes(n int) SubscribeOption { return func(o *subscribeOptions) { o.BufferBytes = n } }

// BlockTimeout sets how long a publisher waits under [OverflowBlock]. The default is 5 s.
func BlockTimeout(d time.Duration) SubscribeOption {
	return func(o *subscribeOptions) { o.BlockMs = wire.Milliseconds(d) }
}

// Subscription receives live messages until it or its client is closed, or the broker ends it.
type Subscription struct {
	client  *Client
	handler func(Message)
	options subscribeOptions
	runner  *runner

	life    context.Context // ends when the subscription stops, and its cause says why
	end     context.CancelCauseFunc
	stopped atomic.Bool // the same, cheap enough to read for each message
	done    chan struct{}

	mu       sync.Mutex // covers flow and replaced
	flow     *flow      // the latest; the runner may still be working through an earlier one
	replaced change
}

// Subscribe has handler called for each message that matches pattern from now on, in order, on a
// goroutine of its own. It returns once the broker has the subscription in place. ctx bounds only
// that wait.
//
// In a pattern, "*" matches one level, "abc*" one level that starts with abc, and a last level ">"
// one or more levels.
func (c *Client) Subscribe(ctx context.Context, pattern string, handler func(Message), opts ...SubscribeOption) (*Subscription, error) {
	if handler == nil {
		return nil, refuse(wire.Invalid, "the handler is nil")
	}
	s := &Subscription{client: c, handler: handler, done: make(chan struct{})}
	s.options.Patterns = []string{pattern}
	for _, change := range opts {
		change(&s.options)
	}
	if err := checkPatterns(s.options.Patterns); err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	err := c.persist(ctx, func(control *conn) error {
		f := s.open(control)
		if _, err := f.awaitOpen(ctx); err != nil {
			return err
		}
		return s.start(f)
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func checkPatterns(patterns []string) error {
	for _, pattern := range patterns {
		if err := topic.CheckPattern(pattern); err != nil {
			return public(err)
		}
	}
	return nil
}

func (s *Subscription) open(control *conn) *flow {
	return control.openFlow("FLOW.LIVE", encodeJSON(s.options.LiveOptions))
}

// start registers the subscription only while f's connection lives, so no reconnect can miss it.
func (s *Subscription) start(f *flow) error {
	c := s.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusal != nil {
		f.close()
		return c.refusal
	}
	if err := f.conn.err(); err != nil {
		return err
	}
	s.flow = f
	c.subscriptions[s] = struct{}{}
	s.runner = c.callbacks.start(handlesMessages, func() { s.run(f) })
	return nil
}

func (s *Subscription) survivesReconnect() bool {
	return s.client.options.resubscribe || s.options.isInbox
}

// resubscribe opens every subscription on a new connection, whatever its handler is doing.
func (c *Client) resubscribe(ctx context.Context, control *conn) error {
	c.mu.Lock()
	subscriptions := slices.Collect(maps.Keys(c.subscriptions))
	c.mu.Unlock()
	flows := map[*Subscription]*flow{}
	for _, s := range subscriptions {
		if s.survivesReconnect() {
			flows[s] = s.open(control)
		}
	}
	for s, f := range flows {
		if _, err := f.awaitOpen(ctx); interrupted(err) || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		} else if err != nil {
			f.finish(err)
		}
		s.mu.Lock()
		if s.flow = f; s.stopped.Load() {
			f.close()
		}
		s.replaced.announce()
		s.mu.Unlock()
	}
	return nil
}

func (s *Subscription) run(f *flow) {
	err := s.deliver(f, false)
	for interrupted(err) && s.survivesReconnect() && !s.stopped.Load() {
		if f, err = s.successor(f); err == nil {
			err = s.deliver(f, true)
		}
	}
	if !s.stopped.Load() {
		s.client.report(fmt.Errorf("the subscription to %q has ended: %w", s.options.Patterns, err))
		s.stop(err)
	}
	s.client.mu.Lock()
	delete(s.client.subscriptions, s)
	s.client.mu.Unlock()
	close(s.done)
}

// successor waits for a flow that is newer than f.
func (s *Subscription) successor(f *flow) (_ *flow, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.flow == f && err == nil {
		err = s.replaced.wait(s.life, &s.mu)
	}
	return s.flow, err
}

// deliver calls the handler for the messages of f, and returns why there are no more.
func (s *Subscription) deliver(f *flow, resumed bool) error {
	m := Message{Offset: NoOffset, Interrupted: resumed}
	for {
		frame, err := f.next(s.life)
		if err != nil {
			return err
		}
		cursor := wire.NewCursor(frame)
		for cursor.Next() {
			if m.Dropped += int64(cursor.Lost); cursor.Empty {
				continue
			}
			if s.stopped.Load() {
				return ErrClosed
			}
			m.load(&cursor)
			s.handler(m)
			m.Dropped, m.Interrupted = 0, false
		}
		if err := cursor.Err(); err != nil {
			return public(err)
		}
	}
}

// stop never waits. It returns the flow that it closed and where the broker's answer will arrive.
func (s *Subscription) stop(cause error) (*flow, mailbox) {
	s.stopped.Store(true)
	s.end(cause)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.flow, s.flow.close()
}

// errUnsubscribed is the cause of a subscription that ended as its owner wished.
var errUnsubscribed = errors.New("unsubscribed")

// Close ends the subscription and discards what the handler has not seen. It waits up to the close
// timeout for the broker to confirm, and up to 1 s for a handler that is running. The handler is
// not called after it has returned.
func (s *Subscription) Close() error {
	f, closed := s.stop(errUnsubscribed)
	var err error
	if closed != nil {
		ctx, cancel := context.WithTimeout(context.Background(), s.client.options.closeTimeout)
		defer cancel()
		if _, err = f.conn.await(ctx, closed); interrupted(err) {
			err = nil // the broker's end goes with the connection
		}
	}
	if s.client.callbacks.current() != s.runner {
		awaitQuiet(s.runner)
	}
	return err
}

// Done is closed when the subscription has ended and its handler has returned for the last time.
func (s *Subscription) Done() <-chan struct{} { return s.done }

// Err says why the subscription ended, such as [ErrSlow] or [ErrClosed]. It is nil while the
// subscription runs, and after its own Close.
func (s *Subscription) Err() error {
	if err := context.Cause(s.life); !errors.Is(err, errUnsubscribed) {
		return err
	}
	return nil
}
