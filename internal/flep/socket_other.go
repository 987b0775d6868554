//go:build !unix

package flep

import "net"

// tryWriter returns nil: without non-blocking writes, every answer goes through the writer.
func tryWriter(net.Conn) func([]byte) int { return nil }

// idleReader returns nil: without non-blocking reads, an idle connection waits with a small buffer.
func idleReader(*input) func() error { return nil }
