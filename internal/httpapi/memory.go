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

var errNoMemory = wire.Errorf(wire.Busy, "other requests and answers fill the broker's memory")

// tryCharge takes size bytes of the frame budget, if its use then stays within ceiling. One call at
// a time may go beyond, or bodies that had each got a part could wait for one another for ever.
func (c *call) tryCharge(size int, ceiling int64) bool {
	if !c.overdrawn && c.charged+size > assuredBytes && c.broker.FrameBudget().Used()+int64(size) > ceiling {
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
	c.broker.FrameBudget().Take(size)
	c.charged += size
}

// awaitCharge is for bodies, which leave half of the budget to answers and to other protocols.
func (c *call) awaitCharge(size int) error {
	ceiling := c.broker.FrameBudget().Limit() / 2
	if c.tryCharge(size, ceiling) {
		return nil
	}
	ctx, cancel := c.waiting(c.options.MemoryWait)
	defer cancel()
	for !c.tryCharge(size, ceiling) {
		select {
		case <-time.After(memoryPoll):
		case <-ctx.Done():
			return errNoMemory
		}
	}
	return nil
}

func (c *call) releaseMemory() {
	c.body.Release()
	c.broker.FrameBudget().Give(c.charged)
	c.body, c.charged = nil, 0
	if c.overdrawn {
		<-c.overdraft
		c.overdrawn = false
	}
}

// pageBytes is the size past which an answer takes no more items.
func (c *call) pageBytes() int {
	if budget := c.broker.FrameBudget(); budget.Used() > budget.Limit()/2 {
		return assuredBytes / 2
	}
	return limit.FetchBytes
}
