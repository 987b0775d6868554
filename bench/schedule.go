package main

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// A schedule fixes when each message is due, and measures latency from then. So a stall counts
// against every message that it held up, not only the one in flight.
type schedule struct {
	interval  time.Duration
	warmUp    int64 // the first messages open connections and grow buffers, and do not count
	epoch     time.Time
	started   atomic.Int64    // nanoseconds after epoch
	latencies []time.Duration // each is written once, by whoever completes that message
}

func newSchedule(perSecond int, duration time.Duration) *schedule {
	interval := time.Second / time.Duration(perSecond)
	measured := max(1, int64(duration/interval))
	warmUp := measured / 10
	return &schedule{interval: interval, warmUp: warmUp, epoch: time.Now(), latencies: make([]time.Duration, warmUp+measured)}
}

func (s *schedule) count() int64 { return int64(len(s.latencies)) }

// follow calls send with the messages [from, to) whenever some are due.
func (s *schedule) follow(ctx context.Context, send func(from, to int64) error) error {
	s.started.Store(int64(time.Since(s.epoch)))
	clock, err := newMetronome(s.interval)
	if err != nil {
		return err
	}
	defer clock.Close()
	for from := int64(0); from < s.count() && ctx.Err() == nil; {
		ticks, err := clock.wait()
		if err != nil {
			return err
		}
		to := min(from+ticks, s.count())
		if err := send(from, to); err != nil {
			return err
		}
		from = to
	}
	return ctx.Err()
}

// complete may be called concurrently for different messages.
func (s *schedule) complete(sequence int64) {
	due := time.Duration(s.started.Load()) + time.Duration(sequence+1)*s.interval
	s.latencies[sequence] = time.Since(s.epoch) - due
}

// percentile is for after every message is complete.
func (s *schedule) percentile(percent float64) time.Duration {
	return percentile(s.latencies[s.warmUp:], percent)
}

// percentile uses the nearest rank, and sorts latencies.
func percentile(latencies []time.Duration, percent float64) time.Duration {
	slices.Sort(latencies)
	return latencies[int(math.Ceil(float64(len(latencies))*percent/100))-1]
}
