package sluice

import (
	"context"
	"sync"
)

// change is a condition variable whose wait ends with a context. The lock that is passed to wait
// covers it. It costs nothing while nobody waits.
type change struct{ happened chan struct{} }

// wait unlocks mu until the next announce or the end of ctx.
func (c *change) wait(ctx context.Context, mu *sync.Mutex) error {
	if c.happened == nil {
		c.happened = make(chan struct{})
	}
	happened := c.happened
	mu.Unlock()
	defer mu.Lock()
	select {
	case <-happened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *change) announce() {
	if c.happened != nil {
		close(c.happened)
		c.happened = nil
	}
}

// bell wakes one goroutine. A ring is kept until it is heard.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
