//go:build !unix

package flep

// idleReader returns nil: without non-blocking reads, an idle connection waits with a small buffer.
func idleReader(*input) func() error { return nil }
