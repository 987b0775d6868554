//go:build unix

package flep

import (
	"io"
	"net"
	"syscall"
)

// idleReader returns a function that fills the empty input, and holds a buffer only once bytes are
// there. It returns nil for a connection that is not a bare socket.
func idleReader(in *input) func() error {
	socket, ok := in.socket.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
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
