package node

import "context"

// AfterEnd calls f on a goroutine of its own once Done is closed, unless stop is called first. Unlike
// waiting for Done, it costs an idle connection no goroutine.
func (s *Session) AfterEnd(f func()) (stop func() bool) { return context.AfterFunc(s.life, f) }
