package broker

import (
	"sync/atomic"
	"time"
)

type counters struct {
	published, refused, repeated, dropped atomic.Uint64
	syncNanoseconds                       atomic.Int64

	checkpointed atomic.Uint64 // the last journal generation that a checkpoint covers
	untidy       atomic.Bool   // another checkpoint would free space
}

func (c *counters) synced(took time.Duration) { c.syncNanoseconds.Add(int64(took)) }

// Stats are counts since the broker started, and its state now.
type Stats struct {
	Published uint64 `json:"published"` // messages taken in, whatever their outcome, without resends
	Refused   uint64 `json:"refused"`   // rejected, or direct and not stored
	Repeated  uint64 `json:"repeated"`  // resends and known idempotency ids
	Dropped   uint64 `json:"dropped"`   // by live subscriptions that overflowed
	Syncs     uint64 `json:"syncs"`     // of the journal

	Sinks         int   `json:"sinks"`
	Subscriptions int   `json:"subscriptions"`
	Producers     int   `json:"producers"`
	LiveBytes     int64 `json:"live_bytes"`        // waiting for live subscriptions
	MemoryBytes   int64 `json:"memory_sink_bytes"` // in memory-only sinks
	DiskRoomBytes int64 `json:"disk_room_bytes"`   // that publishes may still take
}

// Stats returns the current figures.
func (b *Broker) Stats() Stats {
	c := &b.counters
	s := Stats{
		Published: c.published.Load(), Refused: c.refused.Load(), Repeated: c.repeated.Load(), Dropped: c.dropped.Load(),
		LiveBytes: b.budgets.live.Used(), MemoryBytes: b.budgets.sinks.Used(),
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	s.Syncs, s.Sinks, s.Producers = b.pipeline.writes, len(b.overlay.targets), len(b.overlay.producers)
	s.DiskRoomBytes = max(b.space.usable-b.space.unmeasured-b.space.promised, 0)
	b.router.mu.RLock()
	defer b.router.mu.RUnlock()
	s.Subscriptions = len(b.router.subscriptions)
	return s
}
