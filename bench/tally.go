package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// A tally checks that the consumers of some queues get every message once, intact and from the right
// queue. Shared queues promise no order. Add all receivers first; then it is safe for concurrent use.
type tally struct {
	queues int64
	// seen has a byte for each message of each queue, so that only a repeat makes two receivers meet.
	seen      [][]bool
	fail      func(error)
	observe   func(sequence int64) // optional
	receivers []*receiver
}

// newTally takes messages with numbers below count.
func newTally(l layout, count int64, fail func(error)) *tally {
	t := &tally{queues: int64(l.logs), seen: make([][]bool, l.logs), fail: fail}
	for queue := range t.seen {
		t.seen[queue] = make([]bool, l.share(queue, count))
	}
	return t
}

// A receiver is one consumer's part in a tally.
type receiver struct {
	tally *tally
	queue int // within the tally
	from  int // the queue that it consumes, which is the same unless every queue gets every message
	// acknowledged counts the checked messages whose acknowledgement the client library has taken on.
	acknowledged atomic.Int64
	_            [64]byte // keeps the receivers' counts in different cache lines
}

func (t *tally) addReceiver(queue int) *receiver {
	r := &receiver{tally: t, queue: queue, from: queue}
	t.receivers = append(t.receivers, r)
	return r
}

// check borrows the payload.
func (r *receiver) check(payload []byte) {
	t := r.tally
	sequence, err := parsePayload(payload, smallMessageBytes)
	seen, place := t.seen[r.queue], sequence/t.queues
	switch {
	case err != nil:
		t.fail(err)
	case sequence < 0 || sequence%t.queues != int64(r.queue) || place >= int64(len(seen)):
		t.fail(fmt.Errorf("message %d was never sent to %s", sequence, logName(r.queue)))
	case seen[place]:
		t.fail(fmt.Errorf("message %d was delivered twice", sequence))
	default:
		seen[place] = true
		if t.observe != nil {
			t.observe(sequence)
		}
	}
}

// failOn ends the trial if there is an error, and reports whether there is.
func (r *receiver) failOn(err error) bool {
	if err != nil {
		r.tally.fail(err)
	}
	return err != nil
}

func (t *tally) acknowledged() (count int64) {
	for _, r := range t.receivers {
		count += r.acknowledged.Load()
	}
	return count
}

// await returns once count messages are acknowledged.
func (t *tally) await(ctx context.Context, count int64) error {
	for t.acknowledged() < count {
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("%d of %d messages were consumed: %w", t.acknowledged(), count, context.Cause(ctx))
		}
	}
	return context.Cause(ctx)
}

// verify fails unless exactly the first count messages came. It is for after the consumers have ended.
func (t *tally) verify(count int64) error {
	if got := t.acknowledged(); got != count {
		return fmt.Errorf("%d messages were published and %d consumed", count, got)
	}
	l := layout{logs: len(t.seen)}
	for queue, seen := range t.seen {
		if place := slices.Index(seen[:l.share(queue, count)], false); place >= 0 {
			return fmt.Errorf("message %d was never delivered", place*l.logs+queue)
		}
	}
	return nil
}
