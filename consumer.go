package sluice

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

// ConsumeOption changes a setting of [Client.Consume].
type ConsumeOption func(*consumeOptions)

type consumeOptions struct {
	wire.BindOptions
	manual      bool
	concurrency int
}

// ManualAck leaves a message unsettled when the handler returns nil, until [Message.Ack] or another
// verdict is given, from any goroutine. The consumer may then hold at least 256, unless [Prefetch]
// says otherwise.
func ManualAck() ConsumeOption { return func(o *consumeOptions) { o.manual = true } }

// Prefetch fixes how many unsettled messages the consumer may hold, up to 65,536. By default that
// follows its pace, at about half a second of its work.
func Prefetch(n int) ConsumeOption { return func(o *consumeOptions) { o.Prefetch = n } }

// Concurrency runs the handler on n goroutines, for work that is slow. With more than one, only
// messages that share a [Key] in a shared queue keep their order.
func Concurrency(n int) ConsumeOption { return func(o *consumeOptions) { o.concurrency = n } }

// CutThrough has messages delivered while they are still being synced, as quickly as live ones. If
// the broker crashes just then, the publisher's resend arrives again, flagged as redelivered. A
// queue with priorities refuses it.
func CutThrough() ConsumeOption { return func(o *consumeOptions) { o.CutThrough = true } }

// ConsumerName names the consumer in [QueueInfo]. The default is the client's name.
func ConsumerName(name string) ConsumeOption { return func(o *consumeOptions) { o.Name = name } }

// Consumer receives a queue's messages until it or its client is closed, or the queue is deleted.
// It is safe for concurrent use.
type Consumer struct {
	receiver
	handler func(Message) error
	options consumeOptions
	settler atomic.Pointer[settler] // of the binding whose messages were last handed on
	trouble atomic.Pointer[error]   // the first among the settlements since the last Flush

	work    chan Message // to the workers; nil if the receiver's runner calls the handler itself
	hire    sync.Once
	workers []*runner // fixed once hire has run
	working sync.WaitGroup
}

// Consume binds to a queue, which is made if needed, and has handler called for each message, in
// order, on a goroutine of its own. It returns once the consumer is bound. ctx bounds only that wait.
//
// When handler returns nil, the message is done. A [Verdict], alone or wrapped, is obeyed. Any other
// error means [Retry], and so does a panic, which also goes to the client's error handler.
func (c *Client) Consume(ctx context.Context, queue string, handler func(Message) error, opts ...ConsumeOption) (*Consumer, error) {
	o := consumeOptions{BindOptions: wire.BindOptions{Queue: queue, Name: c.options.name}, concurrency: 1}
	for _, change := range opts {
		change(&o)
	}
	switch {
	case handler == nil:
		return nil, refuse(wire.Invalid, "the handler is nil")
	case o.concurrency < 1 || o.concurrency > limit.ClientConcurrency:
		return nil, refuse(wire.Invalid, "the concurrency is %d; it must be from 1 to %d", o.concurrency, limit.ClientConcurrency)
	case o.concurrency > 1 && c.options.serial:
		return nil, refuse(wire.Invalid, "a client with serial handlers cannot run %d at once", o.concurrency)
	case !utf8.ValidString(o.Name):
		return nil, refuse(wire.Invalid, "the consumer's name must be UTF-8")
	}
	if err := checkQueue(queue); err != nil {
		return nil, err
	}
	if o.MinPrefetch = o.concurrency; o.manual {
		o.MinPrefetch = max(o.concurrency, limit.ClientManualPrefetch)
	}
	k := &Consumer{handler: handler, options: o}
	k.receiver = receiver{client: c, source: k, role: handlesWork, queue: queue, lasting: true}
	if err := k.begin(ctx); err != nil {
		return nil, err
	}
	return k, nil
}

func (k *Consumer) open(control *conn) *flow {
	return control.openFlow("FLOW.QUEUE", encodeJSON(k.options.BindOptions))
}

func (k *Consumer) describe() string { return fmt.Sprintf("the consumer of queue %q", k.options.Queue) }

func (k *Consumer) hireWorkers() {
	if k.options.concurrency == 1 {
		return
	}
	k.work = make(chan Message)
	k.working.Add(k.options.concurrency)
	for range k.options.concurrency {
		k.workers = append(k.workers, k.client.callbacks.start(handlesWork, func() {
			defer k.working.Done()
			for m := range k.work {
				if k.halted(m.settler) == nil {
					k.handle(&m)
				}
			}
		}))
	}
}

func (k *Consumer) deliver(f *flow, _ bool) error {
	k.hire.Do(k.hireWorkers)
	var start wire.BindStart
	if f.answer.Err() != nil {
		return public(f.answer.Err())
	} else if err := decodeJSON(f.answer, &start); err != nil {
		return err
	}
	s := &settler{client: k.client, queue: k.options.Queue, holder: start.Holder, consumer: k, conn: f.conn}
	k.settler.Store(s)
	// Not at this function's end, which a handler may put off for long.
	s.unwatch = context.AfterFunc(f.conn.life, s.abandon)
	for {
		frame, err := f.next(k.life)
		if err == nil {
			err = k.deliverFrame(s, frame)
		} else if errors.Is(err, io.EOF) {
			// A binding is never complete: the broker has dropped it, as it does when shutting down.
			f.conn.fail(err)
			err = f.conn.err()
		}
		if err != nil {
			return err
		}
	}
}

func (k *Consumer) deliverFrame(s *settler, frame []byte) error {
	turn := turn{lock: k.client.turns}
	defer turn.give()
	s.setInFrame(k.work == nil) // workers free their places one at a time
	defer s.setInFrame(false)
	m, cursor := Message{settler: s}, wire.NewCursor(frame)
	for cursor.Next() {
		if cursor.Empty {
			continue
		}
		turn.take(k.life)
		if err := k.halted(s); err != nil {
			return err
		}
		if m.loadQueued(&cursor); k.options.manual {
			s.handed.Store(m.tag)
		}
		if k.work == nil {
			k.handle(&m)
			continue
		}
		select {
		case k.work <- m:
		case <-k.life.Done():
		}
	}
	return public(cursor.Err())
}

// halted says why no more of a binding's messages may be handed on: the queue gives them to others.
func (k *Consumer) halted(s *settler) error {
	if k.stopped.Load() {
		return ErrClosed
	}
	if s.conn.life.Err() != nil {
		return s.conn.err()
	}
	return nil
}

func (k *Consumer) handle(m *Message) {
	returned := false
	defer func() {
		if !returned {
			k.report(fmt.Errorf("the handler of queue %q panicked, and its message is retried: %v\n%s", k.options.Queue, recover(), debug.Stack()))
			m.settler.settle(m.tag, Retry(), false)
		}
	}()
	err := k.handler(*m)
	if returned = true; err != nil {
		m.settler.settle(m.tag, verdictFor(err), false)
	} else if !k.options.manual {
		m.settler.settle(m.tag, Done(), false)
	}
}

// Settle is [Message.Settle] for a program that keeps only receipts. The consumer must have [ManualAck].
func (k *Consumer) Settle(r Receipt, v Verdict) error {
	s := k.settler.Load()
	switch {
	case !k.options.manual:
		return refuse(wire.Invalid, "%s acknowledges automatically", k.describe())
	case s == nil || s.holder != r.Holder:
		return errUnbound(k.options.Queue)
	case r.Tag == 0 || r.Tag > s.handed.Load():
		return refuse(wire.Invalid, "%s has had no delivery %d", k.describe(), r.Tag)
	}
	return s.settleByHand(r.Tag, v)
}

// note reports trouble with settlements, and keeps it for Flush.
func (k *Consumer) note(err error) {
	if k.trouble.CompareAndSwap(nil, &err); !errors.Is(err, ErrNoQueue) { // that ends the consumer, which is reported
		k.report(err)
	}
}

// Flush waits until every verdict given so far is durable. It returns the first trouble with one
// since the last Flush, which the client's error handler has had too: [ErrStale] if its delivery
// was no longer held, or [ErrUnknownOutcome] if the connection was lost first.
func (k *Consumer) Flush(ctx context.Context) error {
	if s := k.settler.Load(); s != nil {
		if err := s.flush(ctx); err != nil {
			return err
		}
	}
	if trouble := k.trouble.Swap(nil); trouble != nil {
		return *trouble
	}
	return nil
}

func (k *Consumer) seal() {
	if s := k.settler.Load(); s != nil {
		s.seal()
	}
}

func (k *Consumer) windUp() {
	k.runner.setQuiet()
	if k.work != nil {
		close(k.work)
		k.working.Wait()
	}
	ctx, cancel := context.WithTimeout(context.Background(), k.client.options.closeTimeout)
	defer cancel()
	_ = k.release().sync(ctx) // the client stays for this; whoever closed the consumer learns the result
	if s := k.settler.Load(); s != nil {
		s.unwatch()
	}
}

// awaitUnbound returns an error if the broker may lack some of the consumer's verdicts.
func (k *Consumer) awaitUnbound(ctx context.Context) error {
	control, s := k.release(), k.settler.Load()
	err := control.sync(ctx)
	if err != nil && !interrupted(err) {
		return unknown(fmt.Errorf("the broker did not confirm the end of %s: %w", k.describe(), err))
	}
	if s != nil && s.lostVerdicts() {
		return errVerdictsLost(k.options.Queue)
	}
	return nil
}

// Close starts no more handlers, waits for those that run, has their verdicts made durable, and
// unbinds. What is left unsettled goes to the next consumer, with no attempt counted. It waits up to
// the close timeout for the handlers, and as long again for the broker.
//
// From the consumer's own handler it returns at once, and the rest follows when the handler returns.
func (k *Consumer) Close() error {
	k.stop(errClosedByOwner)
	k.hire.Do(func() {})
	runners := append([]*runner{k.runner}, k.workers...)
	if slices.Contains(runners, k.client.callbacks.current()) {
		return nil
	}
	awaitQuiet(k.client.options.closeTimeout, runners...)
	ctx, cancel := context.WithTimeout(context.Background(), k.client.options.closeTimeout)
	defer cancel()
	return k.awaitUnbound(ctx)
}

// Done is closed when the consumer has unbound and its handler has returned for the last time.
func (k *Consumer) Done() <-chan struct{} { return k.done }

// Err says why the consumer ended, such as [ErrNoQueue] or [ErrClosed]. It is nil while the
// consumer runs, and after its own Close.
func (k *Consumer) Err() error { return k.err() }
