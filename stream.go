package sluice

import "context"

// Stream makes guaranteed publishes without waiting for each, which is the fast way to store many
// messages. Each publish takes a correlation value of type T, which comes back with its outcome.
// A stream is safe for concurrent use, and needs no closing.
type Stream[T any] struct {
	client    *Client
	onOutcome func(T, Ack, error)
	claimant  claimant

	// The publisher's lock covers these, so that a publish takes one lock.
	values                        []T       // that the reporter has not taken
	outcomes                      []outcome // likewise
	published, resolved, reported int64
	firstErr                      error // since the last Flush
	reporting                     bool  // the reporter runs, as it does while reported < published
	arrived                       bell

	// The reporter's own, kept between its runs to reuse their room.
	takenValues   []T
	takenOutcomes []outcome
}

// NewStream returns a stream that calls onOutcome once for each publish that returned nil, in
// order, on a goroutine of its own. The Ack and error mean what they do for [Client.Publish].
// onOutcome may be nil if the error from [Stream.Flush] is enough.
func NewStream[T any](client *Client, onOutcome func(correlation T, ack Ack, err error)) *Stream[T] {
	if onOutcome == nil {
		onOutcome = func(T, Ack, error) {}
	}
	s := &Stream[T]{client: client, onOutcome: onOutcome, arrived: newBell()}
	s.claimant = s.resolve
	return s
}

// Publish queues a message. It waits while the client's window is full, or the callback is a whole
// window behind. If it returns an error, the message is not sent and has no outcome.
func (s *Stream[T]) Publish(ctx context.Context, topic string, payload []byte, correlation T, attributes ...Attribute) error {
	return s.publish(ctx, &Publication{topic, payload, attributes, false}, correlation)
}

// Push is [Stream.Publish] to the log of that name, which is made if needed.
func (s *Stream[T]) Push(ctx context.Context, log string, payload []byte, correlation T, attributes ...Attribute) error {
	return s.publish(ctx, &Publication{log, payload, attributes, true}, correlation)
}

func (s *Stream[T]) publish(ctx context.Context, m *Publication, correlation T) error {
	p := s.client.publisher
	p.mu.Lock()
	// An outcome callback that publishes must not wait for outcome callbacks.
	for s.resolved-s.reported > int64(p.windowMessages) && p.refusal == nil && !s.client.callbacks.within(handlesOutcomes) {
		if p.freed.wait(ctx, &p.mu) != nil {
			break
		}
	}
	if err := p.enqueue(ctx, guaranteedBatch, m, &s.claimant); err != nil {
		p.mu.Unlock()
		return err
	}
	s.values = append(s.values, correlation)
	s.published++
	p.unreported++
	if !s.reporting {
		s.reporting = true
		s.client.callbacks.start(handlesOutcomes, s.runReporter)
	}
	p.dispatch()
	return nil
}

// Flush waits until the callback has returned for every publish so far; from within an outcome
// callback, only until the outcomes are known. It returns the first error among the outcomes since
// the last Flush.
func (s *Stream[T]) Flush(ctx context.Context) error {
	p, progress := s.client.publisher, &s.reported
	if s.client.callbacks.within(handlesOutcomes) {
		progress = &s.resolved
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for target := s.published; *progress < target; {
		if !s.reporting {
			return ErrClosed
		}
		if err := p.freed.wait(ctx, &p.mu); err != nil {
			return err
		}
	}
	err := s.firstErr
	s.firstErr = nil
	return err
}

func (s *Stream[T]) resolve(o outcome) {
	s.outcomes = append(s.outcomes, o)
	s.resolved += int64(o.count)
	if s.firstErr == nil {
		s.firstErr = o.err
	}
	s.arrived.ring()
}

// runReporter makes the callbacks, until none is owed or the client has closed.
func (s *Stream[T]) runReporter() {
	p := s.client.publisher
	for used, more := 0, true; more; {
		<-s.arrived
		p.mu.Lock()
		s.takenOutcomes, s.outcomes = s.outcomes, s.takenOutcomes[:0]
		p.mu.Unlock()

		count := s.report(&used)

		p.mu.Lock()
		s.reported += int64(count)
		p.unreported -= count
		more = s.reported < s.published && !s.client.callbacks.stopped.Load()
		if s.reporting = more; !more {
			clear(s.takenValues)
			s.takenValues = s.takenValues[:0]
		}
		p.freed.announce()
		p.mu.Unlock()
	}
}

// report calls back for the outcomes taken, and returns how often. used counts the values taken
// that have had their turn.
func (s *Stream[T]) report(used *int) (count int) {
	p, stopped := s.client.publisher, &s.client.callbacks.stopped
	// The loop keeps to locals, as publishers on other cores are writing next to the fields.
	onOutcome, values := s.onOutcome, s.takenValues[*used:]
	for _, o := range s.takenOutcomes {
		ack := o.ack
		for range o.count {
			if len(values) == 0 {
				clear(s.takenValues)
				p.mu.Lock()
				s.takenValues, s.values = s.values, s.takenValues[:0]
				p.mu.Unlock()
				values = s.takenValues
			}
			if stopped.Load() {
				return count
			}
			onOutcome(values[0], ack, o.err)
			values, ack = values[1:], ack.after(1)
			count++
		}
	}
	*used = len(s.takenValues) - len(values)
	return count
}
