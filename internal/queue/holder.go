package queue

import (
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

const (
	holdMessages = 64
	// A window that follows its consumer's pace is twice what was settled in one such period.
	pacePeriod = int64(250 * time.Millisecond)
	// restAfter is how long a queue is without consumers before its marks are made exact.
	restAfter = int64(time.Second)
)

// holder is a consumer, or a fetch, as the dispatcher sees it.
type holder struct {
	id         uint64
	name       string
	wake       func()
	cutThrough bool
	lease      time.Duration // of a fetch; 0 for a bound consumer
	closed     bool          // takes nothing more; a fetch then lives on until it holds nothing
	idle       bool
	awaits     uint64 // a change, before which waking it is of no use
	*member           // in a buffered queue

	window, minWindow int // the window is fixed if minWindow is 0
	periodStart       int64
	settledNow        int // in this period
	settledBefore     int

	holds      []*hold // by tag
	count      int
	nextTag    uint64 // tags are never used again, so a late settlement cannot touch another attempt
	suspectTag uint64 // while it holds this one it gets no other; 0 for none
}

// hold is messages that were delivered under consecutive tags.
type hold struct {
	firstTag uint64
	since    int64
	open     int
	messages []message
}

var holds = sync.Pool{New: func() any { return &hold{messages: make([]message, 0, holdMessages)} }}

func (h *holder) room() int {
	if h.closed || h.suspectTag != 0 {
		return 0
	}
	return h.window - h.count
}

// add takes m under the next tag.
func (h *holder) add(m *message, now int64) (tag uint64) {
	var last *hold
	if len(h.holds) > 0 {
		last = h.holds[len(h.holds)-1]
	}
	if last == nil || len(last.messages) == cap(last.messages) || last.since != now || last.firstTag+uint64(len(last.messages)) != h.nextTag {
		if room := h.room(); room < holdMessages {
			last = &hold{messages: make([]message, 0, min(max(room, 1-room), holdMessages))} // a batch may overdraw the window
		} else {
			last = holds.Get().(*hold)
		}
		last.firstTag, last.since = h.nextTag, now
		h.holds = append(h.holds, last)
	}
	last.messages = append(last.messages, *m)
	last.open++
	h.count++
	h.nextTag++
	return h.nextTag - 1
}

// visit lends each held message with a tag from first up to end to keep, which says whether it stays
// held. It returns how many there were.
func (d *dispatcher) visit(h *holder, first, end uint64, keep func(*message) bool) (visited uint64) {
	start := sort.Search(len(h.holds), func(i int) bool { return h.holds[i].firstTag+uint64(len(h.holds[i].messages)) > first })
	kept, i := start, start
	for ; i < len(h.holds) && h.holds[i].firstTag < end; i++ {
		held := h.holds[i]
		for tag := max(first, held.firstTag); tag < min(end, held.firstTag+uint64(len(held.messages))); tag++ {
			m := &held.messages[tag-held.firstTag]
			if m.flags&settled != 0 {
				continue
			}
			if visited++; !keep(m) {
				m.flags |= settled
				held.open, h.count, d.held = held.open-1, h.count-1, d.held-1
				if tag == h.suspectTag {
					h.suspectTag = 0
				}
			}
		}
		if held.open > 0 {
			h.holds[kept] = held
			kept++
		} else if cap(held.messages) == holdMessages {
			held.messages = held.messages[:0]
			holds.Put(held)
		}
	}
	h.holds = slices.Delete(h.holds, kept, i)
	return visited
}

func (d *dispatcher) bind(h *holder, now int64) error {
	if len(d.consumers) >= limit.Consumers {
		return wire.Errorf(wire.Limit, "queue %q has %d consumers and open fetches, which is the limit", d.config.Name, limit.Consumers)
	}
	if h.cutThrough {
		if d.config.Priorities {
			return wire.Errorf(wire.Invalid, "queue %q respects priorities, and cut-through delivers in the order of arrival", d.config.Name)
		}
		if d.broadcast != nil {
			return wire.Errorf(wire.Invalid, "queue %q is buffered, so it releases only durable batches and has no cut-through", d.config.Name)
		}
		d.cutters++
		d.setCutThrough(true)
	}
	if d.holders == nil {
		d.holders = map[uint64]*holder{}
	}
	if h.nextTag, d.restAt = 1, never; d.broadcast != nil {
		d.join(h, now)
	}
	d.consumers, d.holders[h.id] = append(d.consumers, h), h
	// The first message to come should not wait for a mark.
	d.markAhead(d.lane(0), d.lane(0).unsettled.from(d.lane(0).cursor).First)
	return nil
}

// unbind gives back what h holds. Unless it is orderly, that counts as a failed attempt.
func (d *dispatcher) unbind(h *holder, orderly bool, now int64) {
	h.closed = true
	d.visit(h, 0, h.nextTag, func(m *message) bool {
		if m.at = 0; d.broadcast != nil {
			return false // part sees to its batches
		} else if orderly {
			d.requeue(*m)
		} else {
			d.fail(*m, disconnected, 0, now)
		}
		return false
	})
	d.roomMade(h, now)
}

// roomMade follows any change to what h holds or may hold.
func (d *dispatcher) roomMade(h *holder, now int64) {
	if h.closed && h.idle {
		h.idle, d.idle = false, without(d.idle, h)
	}
	if !h.closed || h.count > 0 {
		if h.room() > 0 && !h.idle {
			h.wake()
		}
		return
	}
	if d.holders[h.id] != h {
		return
	}
	delete(d.holders, h.id)
	d.consumers = without(d.consumers, h)
	if h.cutThrough {
		d.cutters--
	}
	if d.broadcast != nil {
		d.part(h, now)
	}
	d.restIfAlone(now)
}

// without removes h, if it is there, and keeps the order.
func without(holders []*holder, h *holder) []*holder {
	if at := slices.Index(holders, h); at >= 0 {
		return slices.Delete(holders, at, at+1)
	}
	return holders
}

func (d *dispatcher) restIfAlone(now int64) {
	if len(d.consumers) == 0 {
		d.restAt = now + restAfter
		d.wake(d.restAt)
	}
}

// settle obeys a verdict, and returns how many of its messages the holder no longer has.
func (d *dispatcher) settle(s *wire.Settlement, now int64) (stale uint64) {
	h := d.holders[s.Holder]
	if h == nil {
		return s.Count
	}
	found := d.visit(h, s.Tag, s.Tag+s.Count, func(m *message) bool {
		switch {
		case d.broadcast != nil:
			if s.Verdict == wire.Extend {
				return true
			}
			d.settleBatched(h, m, s, now)
		case s.Verdict == wire.Done, s.Verdict == wire.Reject && m.lane == deadLane:
			d.finish(m)
		case s.Verdict == wire.Retry:
			d.fail(*m, retried, s.Delay, now)
		case s.Verdict == wire.Reject:
			m.failures = min(m.failures, limit.Attempts-1) + 1
			d.leave(*m, rejected, now)
		case s.Verdict == wire.Release:
			m.at = 0
			d.requeue(*m)
		default:
			if m.at = d.deadline(h, now); s.Delay > 0 && m.at != never {
				m.at = now + int64(s.Delay)
			}
			d.sweepBy(m.at)
			return true
		}
		return false
	})
	if d.broadcast != nil && found > 0 {
		if d.restartClock(h, now); s.Verdict == wire.Extend && s.Delay > 0 {
			h.deadline = now + int64(s.Delay)
			d.wake(h.deadline)
		}
	}
	if s.Verdict != wire.Extend {
		h.pace(int(found), now)
		d.roomMade(h, now)
	}
	return s.Count - found
}

// deadline returns when a message that h gets now times out.
func (d *dispatcher) deadline(h *holder, now int64) int64 {
	if h.lease > 0 {
		return now + int64(h.lease)
	}
	if d.config.AckTimeoutMs > 0 {
		return now + int64(wire.Duration(d.config.AckTimeoutMs))
	}
	return never
}

// pace gives a quick consumer a deep window, and keeps a slow one from hoarding what others could do.
func (h *holder) pace(settled int, now int64) {
	if h.minWindow == 0 {
		return
	}
	if elapsed := now - h.periodStart; elapsed >= pacePeriod || elapsed < 0 {
		h.settledBefore = int(int64(h.settledNow) * pacePeriod / max(elapsed, pacePeriod))
		h.periodStart, h.settledNow = now, 0
	}
	h.settledNow += settled
	h.window = min(max(h.minWindow, 2*max(h.settledNow, h.settledBefore)-1), limit.Prefetch)
}
