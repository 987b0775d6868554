package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ports holds the listeners of each protocol, of which there is at least one.
type ports struct{ flep, http []net.Listener }

func openPorts(options Options) (p ports, err error) {
	address := cmp.Or(options.Listen, DefaultListen)
	if p.flep, err = listen(address); err != nil {
		return p, err
	}
	if p.http, err = listenHTTP(options, portOf(address), DefaultHTTP); err != nil {
		for _, listener := range p.flep {
			listener.Close()
		}
		return p, fmt.Errorf("the HTTP port: %w", err)
	}
	for _, listener := range slices.Concat(p.flep, p.http) {
		warnIfExposed(options.Logger, listener.Addr())
	}
	return p, nil
}

func listenHTTP(options Options, flepPort, usual string) ([]net.Listener, error) {
	const anyPort = "localhost:0"
	if options.HTTP != "" {
		return listen(options.HTTP)
	} else if flepPort == "0" {
		return listen(anyPort)
	}
	listeners, err := listen(usual)
	if err != nil && flepPort != portOf(DefaultListen) {
		options.Logger.Warn("the usual HTTP port is not free, so this broker takes another", "error", err)
		return listen(anyPort)
	}
	return listeners, err
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(strings.TrimSpace(address)) // listen reports a malformed address
	return cmp.Or(port, "0")
}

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
