package buffer

import "sync/atomic"

// Budget counts bytes in use against a limit. It is safe for concurrent use and never waits: each
// user decides whether to wait, drop or refuse.
type Budget struct {
	limit int64
	used  atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// TryTake charges size bytes if they fit.
func (b *Budget) TryTake(size int) bool {
	if b.used.Add(int64(size)) > b.limit {
		b.Give(size)
		return false
	}
	return true
}

// Take charges size bytes even if they do not fit.
func (b *Budget) Take(size int) { b.used.Add(int64(size)) }

// Give returns size bytes.
func (b *Budget) Give(size int) { b.used.Add(-int64(size)) }

// Used returns the bytes charged.
func (b *Budget) Used() int64 { return b.used.Load() }

// Limit returns the size of the budget.
func (b *Budget) Limit() int64 { return b.limit }
