package broker

import (
	"maps"
	"time"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/sink"
)

const (
	journalTick = 50 * time.Millisecond
	expiryTick  = 250 * time.Millisecond

	// These are counted in journal ticks.
	spaceTicks    = 10
	idleTicks     = 40  // without a write, until a checkpoint gives back memory and disk space
	fullDiskTicks = 20  // between checkpoints while publishes are refused for want of space
	trickleTicks  = 600 // between checkpoints at the least, so that space comes back under light load

	producerExpiryTicks = 40 // counted in expiry ticks
)

// ticks is what a timed task remembers between its runs.
type ticks struct {
	count      int
	serial     uint64 // the journal's, at the last run
	quiet      int    // runs since that changed, other than by the task's own doing
	generation uint64 // the last checkpoint's, at the last run
	sinceCut   int
}

// every runs task at an interval until the broker closes.
func (b *Broker) every(interval time.Duration, task func(*ticks)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for t := (ticks{}); ; t.count++ {
		select {
		case <-ticker.C:
			task(&t)
		case <-b.closing:
			return
		}
	}
}

// tendJournal seals the journal after a pause, and starts the checkpoints that a full file does not.
func (b *Broker) tendJournal(t *ticks) {
	if t.count%spaceTicks == 0 {
		b.measureSpace()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	p := &b.pipeline
	if b.refusal != nil {
		return
	}
	t.quiet, t.sinceCut = t.quiet+1, t.sinceCut+1
	if serial := b.journal.Serial(); serial != t.serial {
		t.serial, t.quiet, p.rested = serial, 0, false
	}
	if generation := b.counters.checkpointed.Load(); generation != t.generation {
		t.generation, t.sinceCut = generation, 0
	}
	if p.needsSeal && t.quiet > 0 {
		b.makeRoomForNote()
		b.journal.Seal()
		p.needsSeal = false
		p.work.Signal()
	}
	if len(p.closed) > 0 {
		return
	}
	idle := t.quiet >= idleTicks && (!p.rested || b.counters.untidy.Load())
	if idle || !p.rested && (t.sinceCut >= trickleTicks || b.space.refusing && t.sinceCut >= fullDiskTicks) {
		b.roll(0, idle)
		t.serial, t.quiet, p.rested, b.space.refusing = b.journal.Serial(), 0, idle, false
	}
}

// expire journals what the clock and the limits on size have ended.
func (b *Broker) expire(t *ticks) {
	type trim struct {
		id     uint64
		change []byte
	}
	trims, now := map[sinkName]trim{}, b.options.Now().UnixNano()
	for name, l := range b.catalog.expiringNow() {
		if change, err := l.sink.(sink.Expiring).Expired(now); err != nil && t.count%producerExpiryTicks == 0 {
			b.options.Logger.Error("cannot apply retention", "sink", name.String(), "error", err)
		} else if change != nil {
			trims[name] = trim{l.id, change}
		}
	}
	if len(trims) == 0 && t.count%producerExpiryTicks != 0 {
		return
	}
	// What cannot be journalled now is found again at the next tick.
	_ = b.change(func() error {
		for name, trim := range trims {
			if target := b.overlay.targets[name]; target != nil && target.ID == trim.id {
				b.pipeline.entryFor(target).change(trim.id, trim.change)
			}
		}
		if t.count%producerExpiryTicks == 0 {
			b.expireProducers(b.uptime())
			b.overlay.ids.Expire(b.uptime())
			longAgo := b.uptime() - int64(limit.DeduplicationTime)
			maps.DeleteFunc(b.overlay.endedQueues, func(_ string, at int64) bool { return at < longAgo })
		}
		return nil
	})
}
