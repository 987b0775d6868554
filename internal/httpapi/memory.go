package httpapi

import (
	"time"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

const (
	// assuredBytes are granted to a call however short memory is, so that settling always works.
	assuredBytes = 16 << 10
	// memoryPoll is how often a waiting body looks at the budget, which wakes nobody.
	memoryPoll = 10 * time.Millisecond
)

// memoryShort says whether size more bytes would reach into the half of the frame budget that is
// left to answers and to other protocols.
func (c *call) memoryShort(size int) bool {
	budget := c.node.FrameBudget()
	return budget.Used()+int64(size) > budget.Limit()/2
}

// tryCharge takes size bytes for a body. One call at a time may do so while memory is short, or
// bodies that had each got a part could wait for one another for ever.
func (c *call) tryCharge(size int) bool {
	if !c.overdrawn && c.charged+size > assuredBytes && c.memoryShort(size) {
		select {
		case c.overdraft <- struct{}{}:
			c.overdrawn = true
		default:
			return false
		}
	}
	c.charge(size)
	return true
}

func (c *call) charge(size int) {
	c.node.FrameBudget().Take(size)
	c.charged += size
}

func (c *call) awaitCharge(size int) error {
	if c.tryCharge(size) {
		return nil
	}
	ctx, cancel := c.waiting(c.options.MemoryWait)
	defer cancel()
	for !c.tryCharge(size) {
		select {
		case <-time.After(memoryPoll):
		case <-ctx.Done():
			return wire.Errorf(wire.Busy, "other requests and answers fill the broker's memory; nothing was done")
		}
	}
	return nil
}

func (c *call) releaseMemory() {
	c.body.Release()
	c.node.FrameBudget().Give(c.charged)
	c.body, c.charged = nil, 0
	if c.overdrawn {
		<-c.overdraft
		c.overdrawn = false
	}
}

// pageBytes is the size past which an answer takes no more items.
func (c *call) pageBytes() int {
	if c.memoryShort(0) {
		return assuredBytes / 2
	}
	return limit.FetchBytes
}
