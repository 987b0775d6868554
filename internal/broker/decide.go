package broker

import (
	"github.com/sluicemq/sluice/internal/dedupe"
	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/segment"
	"github.com/sluicemq/sluice/internal/wire"
)

// decide gives every span its verdict, and adds what is stored to the entries being built. The
// caller holds mu.
func (b *Broker) decide(p *plan, flags wire.BatchFlags, direct bool) {
	now, receipts := b.now(), 0
	for i := range p.spans {
		s := &p.spans[i]
		if s.err == nil {
			s.err = b.admit(s, flags, direct, now)
		}
		if s.err == nil && !s.repeated && s.key != nil {
			b.overlay.ids.Add(s.receipt(now))
			receipts++
		}
		if s.err != nil && flags&wire.Atomic != 0 {
			b.overlay.ids.Undo(receipts)
			b.abort(p, i)
			break
		}
	}
	refused := 0
	for i := range p.spans {
		if s := &p.spans[i]; s.err != nil {
			refused += s.count
		} else if s.repeated {
			b.counters.repeated.Add(1)
		} else {
			b.record(s, now)
		}
	}
	if refused > 0 {
		b.counters.refused.Add(uint64(refused))
	}
}

// admit takes the span's place in every sink, or in none.
func (b *Broker) admit(s *span, flags wire.BatchFlags, direct bool, now int64) *wire.Error {
	s.stored, s.offset = len(s.targets), wire.NoOffsetGiven
	if s.key != nil {
		room := b.overlay.ids.Expire(now)
		if receipt, ok := b.overlay.ids.Find(*s.key); ok {
			s.repeated, s.stored, s.offset = true, receipt.Stored, receipt.Offset
			return nil
		}
		if !room {
			return wire.Errorf(wire.Limit, "%d idempotency ids were used in the last %v, which is the limit", limit.IDs, limit.MinIDTime)
		}
	}
	if len(s.liveSets) == 0 && !direct {
		if flags&wire.Request != 0 {
			return wire.Errorf(wire.NoRoute, "nobody listens on %q", s.topic())
		}
		if len(s.targets) == 0 {
			return wire.Errorf(wire.NoRoute, "no subscription, log, queue or cache matches %q", s.topic())
		}
	}
	diskBytes, memoryBytes := s.cost()
	if memoryBytes > 0 && b.budgets.sinks.Used()+b.pipeline.volatileBytes+memoryBytes > b.budgets.sinks.Limit() {
		return wire.Errorf(wire.Full, "memory-only sinks fill their %d bytes; give them limits, or the broker more memory", b.budgets.sinks.Limit())
	}
	if diskBytes > 0 {
		if err := b.space.refuse(diskBytes); err != nil {
			return err
		}
	}
	if len(s.targets) > 0 && s.targets[0].kind == logKind {
		s.offset = int64(s.targets[0].next)
	}
	b.reserve(s, 1)
	return nil
}

// reserve counts the span in the overlay or, with sign -1, takes it out again.
func (b *Broker) reserve(s *span, sign int64) {
	diskBytes, memoryBytes := s.cost()
	b.space.charge(sign * diskBytes)
	b.pipeline.volatileBytes += sign * memoryBytes
	for _, t := range s.targets {
		t.next += uint64(sign * int64(s.count))
	}
}

// abort takes back the spans before the one that was refused, and rejects all.
func (b *Broker) abort(p *plan, refused int) {
	aborted := wire.Errorf(wire.Aborted, "another message of the atomic publish was refused: %v", p.spans[refused].err)
	for i := range p.spans {
		s := &p.spans[i]
		if i < refused && !s.repeated {
			b.reserve(s, -1)
		}
		if s.err == nil {
			s.err = aborted
		}
	}
}

// record adds an admitted span to the entries.
func (b *Broker) record(s *span, now int64) {
	run := wire.Run{Time: now, Count: s.count, Records: s.records}
	b.pipeline.durable.append(run, s.targets, false)
	b.pipeline.volatile.append(run, s.targets, true)
	if s.key != nil {
		b.pipeline.durable.receipt(s.receipt(now))
	}
}

// cost returns what the span takes, after fan-out, in durable and in memory-only sinks.
func (s *span) cost() (diskBytes, memoryBytes int64) {
	for _, t := range s.targets {
		if size := runCost(len(s.records)); t.memory {
			memoryBytes += size
		} else {
			diskBytes += size
		}
	}
	return diskBytes, memoryBytes
}

func runCost(recordBytes int) int64 {
	return int64(wire.RunHeaderSize + recordBytes + segment.TailRunBytes)
}

func (s *span) topic() []byte {
	var record wire.Record
	record.Parse(s.records)
	return record.Topic
}

func (s *span) receipt(now int64) dedupe.Receipt {
	return dedupe.Receipt{Key: *s.key, Time: now, Offset: s.offset, Stored: s.stored}
}
