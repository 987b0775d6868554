package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/sluicemq/sluice"
)

// holdings are the deliveries that a consumption has taken and not settled. It is safe for
// concurrent use, with one goroutine in awaitRoom.
type holdings struct {
	shrunk chan struct{}

	mu       sync.Mutex // covers receipts
	receipts map[sluice.Receipt]struct{}
}

func newHoldings() *holdings {
	return &holdings{shrunk: make(chan struct{}, 1), receipts: map[sluice.Receipt]struct{}{}}
}

func (h *holdings) add(receipts ...sluice.Receipt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range receipts {
		h.receipts[r] = struct{}{}
	}
}

func (h *holdings) remove(receipts ...sluice.Receipt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range receipts {
		delete(h.receipts, r)
	}
	select {
	case h.shrunk <- struct{}{}:
	default:
	}
}

// all returns them in order, so that they travel as ranges.
func (h *holdings) all() []sluice.Receipt {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Keys(h.receipts), func(a, b sluice.Receipt) int {
		return cmp.Or(cmp.Compare(a.Holder, b.Holder), cmp.Compare(a.Tag, b.Tag))
	})
}

// awaitRoom waits until fewer than window are held or ctx ends, and returns how many fewer.
func (h *holdings) awaitRoom(ctx context.Context, window int) int {
	for {
		h.mu.Lock()
		room := window - len(h.receipts)
		h.mu.Unlock()
		if room > 0 {
			return room
		}
		select {
		case <-h.shrunk:
		case <-ctx.Done():
			return 0
		}
	}
}
