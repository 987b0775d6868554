package flep

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/outbox"
	"github.com/sluicemq/sluice/internal/wire"
)

// resetTime is how long the reset from a client that has closed may take to arrive.
const resetTime = 250 * time.Millisecond

// A lease is one command's fetch from a queue.
type lease struct {
	options   wire.FetchOptions
	wait      time.Duration
	automatic bool
	running   *atomic.Int32 // if set, counts the fetch until just before its answer
	// render returns the answer. frame, which it borrows, is empty if nothing came.
	render func(holder uint64, frame []byte) *buffer.Buffer
}

// startLease returns the work that fills slot, to be run in the background. Its wait ends with the
// input, since a client that has closed looks like one that has only shut its sending side.
func (c *connection) startLease(l lease, slot *outbox.Slot) (work func()) {
	l.options.Name = c.consumerName(l.options.Name)
	if c.hurryFetches == nil {
		c.fetching, c.hurryFetches = context.WithCancel(c.reading)
	}
	fetching, maxBytes := c.fetching, c.server.memory.PageBytes(c.server.memory.Answers)
	if c.leases.Add(1); l.running != nil {
		l.running.Add(1)
	}
	return func() {
		ctx, cancel := context.WithTimeout(fetching, l.wait)
		defer cancel()
		frame, holder, err := c.broker.Fetch(ctx, l.options, maxBytes)
		defer frame.Release()
		if l.running != nil {
			l.running.Add(-1)
		}
		switch {
		case err != nil:
			slot.Fill(errorAnswer(err))
			c.leases.Done()
		case frame == nil:
			slot.Fill(l.render(holder, nil))
			c.leases.Done()
		default:
			held := wire.SettlementsOf(holder, frame.B, wire.Done)
			slot.FillThen(l.render(holder, frame.B), c.onceReceived(func(received bool) {
				defer c.leases.Done()
				if !received {
					c.settleAll(l.options.Queue, held, wire.Release)
				} else if l.automatic {
					c.settleAll(l.options.Queue, held, wire.Done)
				}
			}))
		}
	}
}

// onceReceived returns what to call after a write, so that then hears whether the client got it, as
// far as TCP tells. A write to a client that has closed succeeds, and only its reset gives it away.
func (c *connection) onceReceived(then func(received bool)) func(written bool) {
	return func(written bool) {
		if !written || !c.sawEOF.Load() {
			then(written)
			return
		}
		c.probes.Add(1)
		time.AfterFunc(resetTime, func() {
			defer c.probes.Done()
			c.out.Probe()
			c.out.Reserve().FillThen(buffer.Get(0), then)
		})
	}
}

// settleAll settles for the client. If that fails, the messages are delivered again.
func (c *connection) settleAll(queue string, held []wire.Settlement, verdict wire.Verdict) {
	for i := range held {
		held[i].Verdict = verdict
	}
	c.broker.Settle(queue, held, func(uint64, error) {})
}
