package broker_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/wire"
)

// queueModel is the queue's rules as the manual states them, with one list and no shortcuts.
type queueModel struct {
	config    wire.QueueConfig
	messages  []*modelMessage // unsettled, in the order in which they became available
	delayed   []*modelMessage
	consumers []*modelConsumer
	dead      []string // payload, reason and attempts
}

type modelMessage struct {
	payload, key  string
	priority      int
	since, due    time.Time
	failures      int
	lastFailure   string
	delivered     bool
	mayBeFlagged  bool // a restart has made the broker unsure
	holder        *modelConsumer
	tag           uint64
	deadline      time.Time
	deliveredOnly bool // as a suspect, with nothing behind it
}

type modelConsumer struct {
	*consumer
	prefetch int
}

func (q *queueModel) count(match func(*modelMessage) bool) (n int) {
	for _, m := range q.messages {
		if match(m) {
			n++
		}
	}
	return n
}

func (q *queueModel) publish(m *modelMessage, delay time.Duration) (accepted bool) {
	if q.config.MaxCount > 0 && len(q.messages)+len(q.delayed) >= int(q.config.MaxCount) {
		return false
	}
	if m.since = time.Now().Add(delay); delay > 0 {
		q.delayed = append(q.delayed, m)
	} else {
		q.messages = append(q.messages, m)
	}
	return true
}

func (q *queueModel) backingOff(m *modelMessage) bool { return m.due.After(time.Now()) }

// next returns the message that c gets next, if any.
func (q *queueModel) next(c *modelConsumer) (best *modelMessage) {
	if q.config.Paused || q.count(func(m *modelMessage) bool { return m.holder == c }) >= c.prefetch ||
		q.count(func(m *modelMessage) bool { return m.holder == c && m.deliveredOnly }) > 0 ||
		q.config.Exclusive && (c != q.consumers[0] || q.count(q.backingOff) > 0) {
		return nil
	}
	busy := map[string]bool{}
	for _, m := range q.messages {
		free := m.holder == nil && !q.backingOff(m) && (m.key == "" || q.config.Exclusive || !busy[m.key])
		if busy[m.key] = true; free && (best == nil || q.config.Priorities && m.priority > best.priority) {
			best = m
		}
	}
	return best
}

func (q *queueModel) deliver(m *modelMessage, c *modelConsumer, tag uint64) {
	m.holder, m.tag, m.delivered = c, tag, true
	m.deadline = time.Now().Add(wire.Duration(q.config.AckTimeoutMs))
	m.deliveredOnly = m.failures > 0 && m.failures == q.config.MaxAttempts-1 && m.lastFailure != "retried"
}

func (q *queueModel) remove(m *modelMessage) {
	q.messages = slices.DeleteFunc(q.messages, func(other *modelMessage) bool { return other == m })
}

func (q *queueModel) bury(m *modelMessage, reason string) {
	q.remove(m)
	q.dead = append(q.dead, fmt.Sprint(m.payload, " ", reason, " ", m.failures))
}

func (q *queueModel) fail(m *modelMessage, how string, delay time.Duration) {
	m.holder, m.lastFailure = nil, how
	if m.failures++; m.failures == q.config.MaxAttempts {
		q.bury(m, how)
	} else if delay == wire.NoDelayGiven {
		m.due = time.Now().Add(wire.Duration(min(q.config.BackoffMs<<(m.failures-1), q.config.MaxBackoffMs)))
	} else if delay > 0 {
		m.due = time.Now().Add(delay)
	}
}

// settle reports whether the delivery was still held.
func (q *queueModel) settle(c *modelConsumer, tag uint64, verdict wire.Verdict, delay time.Duration) bool {
	at := slices.IndexFunc(q.messages, func(m *modelMessage) bool { return m.holder == c && m.tag == tag })
	if at < 0 {
		return false
	}
	switch m := q.messages[at]; verdict {
	case wire.Done:
		q.remove(m)
	case wire.Retry:
		q.fail(m, "retried", delay)
	case wire.Reject:
		m.failures++
		q.bury(m, "rejected")
	case wire.Release:
		m.holder = nil
	case wire.Extend:
		m.deadline = time.Now().Add(cmp.Or(max(delay, 0), wire.Duration(q.config.AckTimeoutMs)))
	}
	return true
}

func (q *queueModel) unbind(c *modelConsumer, orderly bool) {
	q.consumers = slices.DeleteFunc(q.consumers, func(other *modelConsumer) bool { return other == c })
	for _, m := range slices.Clone(q.messages) {
		if m.holder == c && orderly {
			m.holder = nil
		} else if m.holder == c {
			q.fail(m, "disconnected", 0)
		}
	}
}

// tick does what has come due.
func (q *queueModel) tick() {
	now := time.Now()
	slices.SortFunc(q.delayed, func(a, b *modelMessage) int { return a.since.Compare(b.since) })
	for len(q.delayed) > 0 && !q.delayed[0].since.After(now) {
		q.messages, q.delayed = append(q.messages, q.delayed[0]), q.delayed[1:]
	}
	for _, m := range slices.Clone(q.messages) {
		if m.holder != nil && q.config.AckTimeoutMs > 0 && !m.deadline.After(now) {
			q.fail(m, "timed-out", 0)
		}
	}
	for _, m := range slices.Clone(q.messages) {
		if q.config.TTLMs > 0 && now.Sub(m.since) >= wire.Duration(q.config.TTLMs) {
			q.bury(m, "expired")
		}
	}
}

// counts renders ready, in flight and delayed.
func (q *queueModel) counts() string {
	held, waiting := q.count(func(m *modelMessage) bool { return m.holder != nil }), q.count(q.backingOff)
	return fmt.Sprint(len(q.messages)-held-waiting, held, waiting+len(q.delayed))
}
