package limit

import "time"

// A connection that has not logged in yet.
const (
	// LoginTime is how long it has, on a broker with users.
	LoginTime = 10 * time.Second
	// LoginFrameBytes bounds its commands. It holds a SESSION with the longest token.
	LoginFrameBytes = 64 << 10
	// LoginCommands is how many it may send. Redis libraries open with a handful.
	LoginCommands = 64
	// ClientTokenBytes bounds the token that a client is given.
	ClientTokenBytes = 32 << 10
)

// TLS.
const (
	// Handshakes may be under way on one address, each for HandshakeTime.
	Handshakes    = 4_096
	HandshakeTime = 10 * time.Second
	// CertificatePoll is how often the broker looks whether its certificate files have changed.
	CertificatePoll = 2 * time.Second
)
