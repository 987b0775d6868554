package broker

import "time"

// maxClockStep is the longest step back of the clock that stamps sit out.
const maxClockStep = time.Minute

// now returns the stamp for the next run. Stamps do not follow a small step back, so that a log can be
// searched by time. They do follow a large one: a clock that was once a year ahead must not stop
// expiry and delays for a year. The caller holds mu.
func (b *Broker) now() int64 {
	now := b.options.Now().UnixNano()
	if step := time.Duration(b.overlay.time - now); step > maxClockStep {
		b.options.Logger.Warn("the clock is behind stored messages, so reading by time is inexact around here", "step", step)
	} else if step > 0 {
		return b.overlay.time
	}
	b.overlay.time = now
	return now
}

// uptime is for how long a broker has run on this data, over all its runs. Producers and idempotency
// ids age by it, so neither a step of the clock nor an outage makes the broker forget them early.
func (b *Broker) uptime() int64 { return b.uptimeBase.Load() + int64(b.options.Now().Sub(b.started)) }
