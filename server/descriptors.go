package server

import (
	"log/slog"
	"net"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluicemq/sluice/internal/disk"
	"github.com/sluicemq/sluice/internal/jobs"
	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/web"
	"github.com/sluicemq/sluice/internal/wire"
)

// sparingListener turns connections away before they take the last file descriptors. Without those
// the journal could not go on, and the clients that are already here would stall.
type sparingListener struct {
	net.Listener
	refusal  func(error) []byte // the port's form of an error; nil if it has none before a handshake
	logger   *slog.Logger
	warnings rate.Sometimes
}

// spareDescriptors takes over the listener.
func spareDescriptors(listener net.Listener, refusal func(error) []byte, logger *slog.Logger) net.Listener {
	if runtime.GOOS == "windows" {
		return listener // its handles are not counted, nor numbered from the bottom
	}
	return &sparingListener{listener, refusal, logger, rate.Sometimes{Interval: 10 * time.Second}}
}

func (l *sparingListener) Accept() (net.Conn, error) {
	for {
		socket, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		// A new descriptor has the lowest free number, so that number counts those in use, on all ports.
		most := disk.Descriptors()
		if descriptorOf(socket) < most-min(most/4, limit.SpareDescriptors) {
			return socket, nil
		}
		err = wire.Errorf(wire.Limit, "the broker has too many connections for its %d file descriptors; raise `ulimit -n`", most)
		l.warnings.Do(func() { l.logger.Warn("connections are refused", "address", l.Addr(), "cause", err) })
		if l.refusal != nil {
			_, _ = socket.Write(l.refusal(err)) // a new socket has room for it, and closes either way
		}
		socket.Close()
	}
}

func descriptorOf(socket net.Conn) (number int) {
	if system, ok := socket.(syscall.Conn); ok {
		if raw, err := system.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { number = int(fd) }) // fails only for a closed socket
		}
	}
	return number
}

// forClients puts the check of descriptors in front of listeners, which are handed over, and then TLS if
// the server has it.
func (s *Server) forClients(listeners []net.Listener, refusal func(error) []byte, toPlain []byte, logger *slog.Logger) []net.Listener {
	if s.certs != nil {
		refusal = nil
	}
	for i, listener := range listeners {
		listeners[i] = spareDescriptors(listener, refusal, logger)
	}
	return s.encrypt(listeners, toPlain, logger)
}

func flepRefusal(cause error) []byte { return wire.AppendError(nil, cause) }

// jobRefusal is the form of an error on a job port, or nil.
func jobRefusal(port jobs.Port, encrypted bool) func(error) []byte {
	switch {
	case port == jobs.TCP || port == jobs.Answers:
		return jobs.Refusal
	case port == jobs.WebSocket && !encrypted:
		return web.RawError
	}
	return nil
}
