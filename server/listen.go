package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"syscall"
)

// listen binds address. For "localhost" it binds both loopback addresses, since clients resolve
// that name to either.
func listen(address string) ([]net.Listener, error) {
	host, port, err := net.SplitHostPort(strings.TrimSpace(address))
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: write HOST:PORT, as in %s", address, DefaultListen)
	}
	both := strings.EqualFold(host, "localhost")
	if both {
		host = "127.0.0.1"
	}
	first, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	if !both {
		return []net.Listener{first}, nil
	}
	second, err := net.Listen("tcp", net.JoinHostPort("::1", strconv.Itoa(first.Addr().(*net.TCPAddr).Port)))
	switch {
	case err == nil:
		return []net.Listener{first, second}, nil
	case errors.Is(err, syscall.EADDRINUSE) && port != "0":
		// Some clients would reach that other program instead.
		return nil, errors.Join(err, first.Close())
	}
	return []net.Listener{first}, nil // the machine has no IPv6
}

func warnIfExposed(logger *slog.Logger, address net.Addr) {
	if !address.(*net.TCPAddr).IP.IsLoopback() {
		logger.Warn("there is no access control: whoever can reach this address can read, publish and delete", "address", address)
	}
}
