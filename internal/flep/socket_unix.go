//go:build unix

package flep

import (
	"io"
	"net"
	"syscall"
)

// bareSocket returns nil for a connection that adds a layer, such as TLS.
func bareSocket(conn net.Conn) syscall.RawConn {
	if socket, ok := conn.(*net.TCPConn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			return raw
		}
	}
	return nil
}

// tryWriter returns the outbox's TryWrite, or nil. Errors count as nothing written: the ordinary
// write that follows meets them again.
func tryWriter(conn net.Conn) func([]byte) int {
	raw := bareSocket(conn)
	if raw == nil {
		return nil
	}
	var pending []byte
	var sent int
	attempt := func(fd uintptr) bool {
		sent, _ = syscall.Write(int(fd), pending)
		return true
	}
	return func(b []byte) int {
		pending, sent = b, 0
		_ = raw.Write(attempt)
		pending = nil
		return max(sent, 0)
	}
}

// idleReader returns a function that fills the empty input, and holds a buffer only once bytes are
// there. It returns nil for a connection that is not a bare socket.
func idleReader(in *input) func() error {
	raw := bareSocket(in.socket)
	if raw == nil {
		return nil
	}
	var size int
	var readErr error
	attempt := func(fd uintptr) bool {
		in.acquire(in.readBytes)
		for readErr = syscall.EINTR; readErr == syscall.EINTR; {
			size, readErr = syscall.Read(int(fd), in.space())
		}
		if readErr == syscall.EAGAIN {
			in.release()
			return false
		}
		return true
	}
	return func() error {
		switch err := raw.Read(attempt); {
		case err != nil:
			return err
		case readErr != nil:
			return readErr
		case size == 0:
			return io.EOF
		}
		in.received(size)
		return nil
	}
}
