package limit

import "time"

// The command line.
const (
	// CommandOutputBytes may wait for standard output before a command stops taking messages.
	CommandOutputBytes = 256 << 10
	// CommandOutputWait is how long an interrupted command waits for the reader of its output.
	CommandOutputWait = 2 * time.Second
	// CommandReconnect is how long a command that has an end tries to reach a broker that it lost.
	CommandReconnect = 30 * time.Second
	// CommandCleanUp bounds a last call to the broker, such as saving a position.
	CommandCleanUp = 10 * time.Second
	// CompletionWait is how long the shell may be held up to complete a name.
	CompletionWait = 2 * time.Second
	// BenchStoredBytes is the most that `sluice bench` writes to its log.
	BenchStoredBytes = 512 << 20
)
