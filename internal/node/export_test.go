package node

import "context"

// Submit is a change whose right was checked earlier.
func (s *Session) Submit(ctx context.Context, c Change) error { return s.submit(ctx, c) }
