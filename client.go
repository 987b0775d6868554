package sluice

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

// Client is a session with a broker, which outlives its connections. It is safe for concurrent
// use, and one is enough for most programs. It runs until [Client.Close], or until it gives up
// reconnecting.
type Client struct {
	options   options
	addresses []string
	producer  string
	publisher *publisher
	inbox     inbox
	callbacks callbacks
	notices   chan func()

	// life ends, with ErrClosed in its cause, to stop the supervisor, which then closes done.
	life      context.Context
	end       context.CancelCauseFunc
	done      chan struct{}
	closeOnce sync.Once
	closeErr  error

	mu            sync.Mutex // covers the rest; taken before a subscription's lock
	control       *conn      // for flows and management; the latest, which may have failed
	refusal       error      // set once the client takes no more subscriptions
	changed       change     // of control, or the end of life
	subscriptions map[*Subscription]struct{}
}

// Connect connects to the first of hosts that answers. hosts is a comma-separated list of
// host[:port], and empty means [DefaultHost]. ctx bounds only the connecting.
func Connect(ctx context.Context, hosts string, opts ...Option) (*Client, error) {
	o, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	addresses, err := parseHosts(hosts)
	if err != nil {
		return nil, err
	}
	c := &Client{
		options:       o,
		addresses:     addresses,
		producer:      rand.Text(),
		publisher:     newPublisher(o.windowMessages, o.windowBytes),
		inbox:         newInbox(),
		callbacks:     callbacks{runners: map[*runner]struct{}{}},
		notices:       make(chan func(), limit.ClientEvents),
		done:          make(chan struct{}),
		subscriptions: map[*Subscription]struct{}{},
	}
	passes := o.connectRetries
	if passes != Forever {
		passes++
	}
	first, err := c.connect(ctx, 0, passes)
	if err != nil {
		return nil, fmt.Errorf("cannot connect: %w", err)
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.emit(Event{Kind: Connected, Addr: first.control.address})
	c.callbacks.start(handlesNotices, c.runNotices)
	go c.supervise(first)
	return c, nil
}

// Addr returns the address of the broker that the client is, or last was, connected to.
func (c *Client) Addr() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.control.address
}

// MaxMessageBytes returns the size of the largest payload that the broker takes.
func (c *Client) MaxMessageBytes() int { return int(c.publisher.maxPayload.Load()) }

// Done is closed when the client has been closed or has given up reconnecting.
func (c *Client) Done() <-chan struct{} { return c.done }

// Err returns nil until Done is closed, and then an error that wraps [ErrClosed] and says why.
func (c *Client) Err() error {
	select {
	case <-c.done:
		return context.Cause(c.life)
	default:
		return nil
	}
}

// Close ends subscriptions and readers, waits for the outcomes of what was published, reports them,
// and disconnects. It returns an error if a message may not have arrived, or an outcome could not
// be reported.
//
// It waits for the broker no longer than the close timeout, and for callbacks that are stuck no
// longer than 3 s. No callback starts after it has returned.
func (c *Client) Close() error {
	if r := c.callbacks.current(); r != nil {
		r.setQuiet()
	}
	c.closeOnce.Do(func() { c.closeErr = c.shutDown() })
	return c.closeErr
}

func (c *Client) shutDown() error {
	// Handlers go first, so that the running ones can still publish and save positions.
	c.stopSubscriptions(ErrClosed)
	c.callbacks.await(handlesMessages)

	ctx, cancel := context.WithTimeout(context.Background(), c.options.closeTimeout)
	defer cancel()
	c.publisher.drain(ctx)
	c.end(ErrClosed)
	<-c.done

	c.callbacks.await(handlesOutcomes | handlesNotices)
	c.callbacks.stopped.Store(true)
	c.callbacks.await(handlesOutcomes | handlesNotices)
	return c.publisher.loss()
}

// stopSubscriptions also makes new ones fail with cause.
func (c *Client) stopSubscriptions(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusal == nil {
		c.refusal = cause
	}
	c.changed.announce()
	for s := range c.subscriptions {
		s.stop(cause)
	}
}

// connected waits for a live control connection.
func (c *Client) connected(ctx context.Context) (*conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := ctx.Err()
	for err == nil && c.life.Err() == nil && c.control.err() != nil {
		err = c.changed.wait(ctx, &c.mu)
	}
	return c.control, cmp.Or(context.Cause(c.life), err)
}

// persist runs attempt, which must be safe to repeat, on one connection after another until it is
// not cut short by losing the broker.
func (c *Client) persist(ctx context.Context, attempt func(*conn) error) error {
	for {
		control, err := c.connected(ctx)
		if err != nil {
			return err
		}
		if err = attempt(control); !interrupted(err) {
			return err
		}
		select {
		case <-control.life.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// interrupted reports whether err says that the connection has ended, or is about to.
func interrupted(err error) bool {
	return errors.Is(err, ErrDisconnected) || errors.Is(err, ErrClosing)
}

// query runs a command that changes nothing, and decodes its JSON answer.
func (c *Client) query(ctx context.Context, into any, words ...string) error {
	return c.persist(ctx, func(control *conn) error {
		reply, err := control.call(ctx, wire.AppendCommand(nil, words...))
		if err != nil {
			return err
		}
		return decodeJSON(reply, into)
	})
}

// execute runs a command that changes something. It is never sent twice, as a repeat could undo
// what others have done since.
func (c *Client) execute(ctx context.Context, words ...string) error {
	control, err := c.connected(ctx)
	if err != nil {
		return err
	}
	_, err = control.call(ctx, wire.AppendCommand(nil, words...))
	switch {
	case errors.Is(err, ErrDisconnected):
		return unknown(err)
	case errors.Is(err, ErrFailed), errors.Is(err, ErrNotLeader), err != nil && errors.Is(err, ctx.Err()):
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return err
}
