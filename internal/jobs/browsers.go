package jobs

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

// sweepInterval is how often a watcher that waits for memory looks again.
const sweepInterval = 100 * time.Millisecond

var errStalled = wire.Errorf(wire.Slow, "the watcher has stopped reading, and memory is short")

// browsers bounds what those that do not read can hold. One that sleeps keeps its connection and its
// last write, until such writes have used up the budget. It is safe for concurrent use.
type browsers struct {
	budget *buffer.Budget // of writes in progress

	mu    sync.Mutex // covers the rest
	all   map[*browser]struct{}
	swept time.Time
}

func (bs *browsers) add(b *browser) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	bs.all[b] = struct{}{}
}

func (bs *browsers) remove(b *browser) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	delete(bs.all, b)
}

// haveRoom reports whether another write may be put together. If not, it disconnects the stalled.
func (bs *browsers) haveRoom() bool {
	if bs.budget.Used() < bs.budget.Limit() {
		return true
	}
	for _, b := range bs.stalled() {
		b.out.Fail(errStalled)
	}
	return false
}

func (bs *browsers) stalled() (stalled []*browser) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	now := time.Now()
	if now.Sub(bs.swept) < sweepInterval {
		return nil
	}
	bs.swept = now
	for b := range bs.all {
		if since := b.writingSince.Load(); since != nil && now.Sub(*since) > limit.StalledWatcher {
			stalled = append(stalled, b)
		}
	}
	return stalled
}
