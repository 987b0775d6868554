package main

import (
	"context"
	"time"
)

// idleMemory lets the broker rest, after writing and reading loadBytes if there are any. Its figure
// is the broker's resident memory, with the clients still connected.
type idleMemory struct {
	loadBytes int64
	rest      time.Duration
}

// storedBytes is never zero, so that the peers start with storage, as Sluice does.
func (w idleMemory) storedBytes() int64 { return max(1, w.loadBytes) }

func (w idleMemory) run(ctx context.Context, t *trial) (float64, error) {
	if w.loadBytes > 0 {
		count := t.messages(w.loadBytes, smallMessageBytes)
		client, err := fillLog(ctx, t, count)
		if err != nil {
			return 0, err
		}
		if err := readInOrder(ctx, client, 0, count); err != nil {
			return 0, err
		}
	}
	select {
	case <-time.After(scaled(t, w.rest)):
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	resident, _, err := processMemory(t.broker.pid())
	return float64(resident), err
}
