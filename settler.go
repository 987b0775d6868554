package sluice

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

// settlements joins verdicts on consecutive deliveries into ranges.
type settlements []wire.Settlement

func (all *settlements) add(s wire.Settlement) { *all = wire.AddSettlement(*all, s) }

func (all settlements) encode(dst []byte) []byte {
	for i := range all {
		dst = all[i].Append(dst)
	}
	return dst
}

// settler sends the verdicts of one holder, and ends with it. It needs no timer: a verdict leaves at
// once if none is on its way, and otherwise with the answer to that one or at the end of the frame.
// So a quick handler's verdicts travel in long ranges, and a slow one's wait for one sync at most.
type settler struct {
	client *Client
	queue  string
	holder uint64

	// A fetch has none of the rest, as its verdicts are sent one by one.
	consumer       *Consumer
	conn           *conn
	unwatch        func() bool   // stops waiting for the connection's end
	handed         atomic.Uint64 // the last tag that a handler has seen; kept under ManualAck
	ranges, buffer []byte        // the connection's writer's

	mu         sync.Mutex // covers the rest; taken before the connection's lock
	pending    settlements
	queued     bool  // the writer will take pending
	unanswered int   // commands, including a queued one
	inFrame    bool  // more messages are about to be handled
	sealed     bool  // the holder is gone
	lost       bool  // some verdicts were not confirmed
	doubled    int64 // verdicts given by hand that the automatic one repeats, which is then stale
}

// settleByHand is settle for users' calls. s is nil for a message that did not come from a queue.
func (s *settler) settleByHand(tag uint64, v Verdict) error {
	if s == nil {
		return refuse(wire.Invalid, "only a message that was consumed or fetched from a queue can be settled")
	}
	if s.consumer == nil {
		ctx, cancel := context.WithTimeout(context.Background(), s.client.options.requestTimeout)
		defer cancel()
		return s.client.Settle(ctx, s.queue, v, Receipt{s.holder, tag})
	}
	if err := v.check(); err != nil {
		return err
	}
	if !s.settle(tag, v, !s.consumer.options.manual && v.kind != wire.Extend) {
		return errUnbound(s.queue)
	}
	return nil
}

func errUnbound(queue string) error {
	return refuse(wire.Stale, "the consumer has closed or lost its connection since this delivery, so queue %q has the message back", queue)
}

// settle reports false if the holder is gone.
func (s *settler) settle(tag uint64, v Verdict, doubled bool) bool {
	s.mu.Lock()
	if s.sealed {
		s.mu.Unlock()
		return false
	}
	if doubled {
		s.doubled++
	}
	s.pending.add(v.of(Receipt{s.holder, tag}))
	if s.unanswered == 0 || !s.inFrame {
		s.send(limit.ClientSettleCommands)
	}
	s.mu.Unlock()
	return true
}

// send has the writer take what is pending, unless that many commands are unanswered. The caller holds mu.
func (s *settler) send(most int) {
	if len(s.pending) > 0 && !s.queued && s.unanswered < most {
		s.queued = true
		s.unanswered++
		s.conn.send(nil, s)
	}
}

// sendAll reports whether any verdict lacks its answer. The caller holds mu.
func (s *settler) sendAll() bool {
	s.send(s.unanswered + 1)
	return s.unanswered > 0
}

func (s *settler) setInFrame(in bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFrame = in
	s.send(limit.ClientSettleCommands)
}

// encode lends the command for all that is pending, until the next call.
func (s *settler) encode() []byte {
	s.mu.Lock()
	s.ranges, s.pending, s.queued = s.pending.encode(s.ranges[:0]), s.pending[:0], false
	s.mu.Unlock()
	s.buffer = wire.AppendBulk(wire.AppendNumber(s.buffer[:0], wire.TypeArray, 3), "SETTLE")
	s.buffer = wire.AppendBulk(wire.AppendBulk(s.buffer, s.queue), s.ranges)
	return s.buffer
}

func (s *settler) answer(reply wire.Reply) error {
	err := public(reply.Err())
	s.mu.Lock()
	s.unanswered--
	s.lost = s.lost || err != nil && !errors.Is(err, ErrNoQueue)
	excused := min(reply.Number, s.doubled)
	s.doubled -= excused
	s.send(limit.ClientSettleCommands)
	s.mu.Unlock()
	if err != nil {
		s.consumer.note(fmt.Errorf("queue %q did not confirm settlements: %w", s.queue, err))
		if retryable(err) {
			return err // the deliveries could stay held for ever; a new binding gets them again
		}
	} else if stale := reply.Number - excused; stale > 0 {
		s.consumer.note(staleError(s.queue, stale))
	}
	return nil
}

// seal sends what is pending, and takes no more.
func (s *settler) seal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sealed = true
	s.sendAll()
}

// abandon follows the loss of the connection.
func (s *settler) abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealed = true; !s.lost && (s.unanswered > 0 || len(s.pending) > 0) {
		s.lost = true
		s.consumer.note(errVerdictsLost(s.queue))
	}
}

// lostVerdicts is abandon, and reports whether any verdict was not confirmed.
func (s *settler) lostVerdicts() bool {
	s.abandon()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lost
}

func errVerdictsLost(queue string) error {
	return unknown(fmt.Errorf("the binding ended before queue %q confirmed settlements, so their messages may come again", queue))
}

// flush waits until the verdicts so far are answered, or lost.
func (s *settler) flush(ctx context.Context) error {
	s.mu.Lock()
	due := s.sendAll()
	s.mu.Unlock()
	if !due {
		return nil
	}
	err := s.conn.sync(ctx)
	if interrupted(err) {
		s.abandon()
		return nil
	}
	return err
}
