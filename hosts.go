package sluice

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/internal/wire"
)

const defaultPort = "22123"

// DefaultHost is where a broker listens unless told otherwise.
const DefaultHost = "localhost:" + defaultPort

// ParseHosts turns a list of [tcp://|tcp:]host[:port] into the addresses that [Connect] would dial.
func ParseHosts(list string) ([]string, error) {
	var addresses []string
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		address, err := parseHost(entry)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	if len(addresses) == 0 {
		return []string{DefaultHost}, nil
	}
	return addresses, nil
}

func parseHost(entry string) (string, error) {
	rest := strings.TrimSuffix(entry, "/")
	scheme, after, found := strings.Cut(rest, ":")
	switch {
	case !found || isPort(after):
	case strings.EqualFold(scheme, "tcp"):
		rest = strings.TrimPrefix(after, "//")
	case strings.EqualFold(scheme, "tcps") || strings.HasPrefix(after, "//"):
		return "", refuse(wire.Invalid, "the host's scheme is %q; only tcp is supported", scheme)
	}
	if ip, err := netip.ParseAddr(strings.Trim(rest, "[]")); err == nil {
		return net.JoinHostPort(ip.String(), defaultPort), nil
	}
	if rest != "" && !strings.Contains(rest, ":") {
		rest += ":" + defaultPort
	}
	if host, port, err := net.SplitHostPort(rest); err != nil || !isPort(port) || strings.ContainsAny(host, "/@ \t\r\n") {
		return "", refuse(wire.Invalid, "the host %q is not host[:port], with a port from 1 to 65535", entry)
	}
	return rest, nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}
