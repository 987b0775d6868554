package jobs

import (
	"errors"
	"os"
	"time"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

const (
	// The buffer starts at idleBytes, which is never refused, and grows to busyBytes while reads fill
	// it. Only a frame that needs more gets more.
	idleBytes = 1 << 10
	busyBytes = 64 << 10
	// restAfter is how long a quiet connection keeps a larger buffer.
	restAfter = 250 * time.Millisecond
	// memoryPoll is how often a connection that waits for memory looks again.
	memoryPoll = 10 * time.Millisecond
)

var (
	errUnfinished = wire.Errorf(wire.Timeout, "the rest did not arrive in time")
	errSilent     = wire.Errorf(wire.Timeout, "the peer has missed its heartbeat")
)

// input holds what a connection has sent and not yet used, in a buffer that is charged to the frame
// budget and sized by what has really arrived. Only the connection's reader uses it.
type input struct {
	peer *peer
	read func([]byte) (int, error)
	// frameBytes is the most that the reader leaves unused before it gives up.
	frameBytes int
	// owed says that more must come even if nothing is held. Otherwise the peer may be silent for
	// silence or, if that is 0, for ever.
	owed    bool
	silence time.Duration

	buffer    *buffer.Buffer
	crowded   bool // the last read filled it
	overdrawn bool
	began     time.Time // of the unfinished frame
	received  int       // since then
}

// held lends the unused bytes until the next call that changes them.
func (in *input) held() []byte {
	if in.buffer == nil {
		return nil
	}
	return in.buffer.B
}

// use drops the first size bytes.
func (in *input) use(size int) {
	if size == 0 {
		return
	}
	in.buffer.B = in.buffer.B[:copy(in.buffer.B, in.buffer.B[size:])]
	if cap(in.buffer.B) > busyBytes || in.overdrawn {
		in.resize(max(len(in.buffer.B), idleBytes))
		in.endOverdraft()
	}
}

// restartClock gives the next frame its own time to arrive.
func (in *input) restartClock() { in.began, in.received = time.Time{}, 0 }

// fill waits for more bytes. It may return without any.
func (in *input) fill() error {
	if err := in.makeRoom(); err != nil {
		return err
	}
	held, size := len(in.buffer.B), cap(in.buffer.B)
	var deadline time.Time
	var late error
	switch {
	case held > 0 || in.owed:
		if in.began.IsZero() {
			in.began = time.Now()
		}
		deadline, late = in.began.Add(limit.TransferTime(in.peer.server.options.TransferTimeout, in.received)), errUnfinished
	case size > idleBytes:
		deadline = time.Now().Add(restAfter)
	case in.silence > 0:
		deadline, late = time.Now().Add(in.silence), errSilent
	}
	if err := in.peer.readUntil(deadline); err != nil {
		return err
	}
	got, err := in.read(in.buffer.B[held:min(size, held+4*busyBytes)])
	in.buffer.B, in.crowded = in.buffer.B[:held+got], held+got == size
	in.received += got
	switch {
	case got > 0:
		return nil // an error that came with them will come again
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case in.peer.ended() != nil:
		return in.peer.ended()
	case late == nil:
		in.release()
	}
	return late
}

func (in *input) makeRoom() error {
	if in.buffer == nil {
		in.resize(idleBytes)
		return nil
	}
	switch size := cap(in.buffer.B); {
	case len(in.buffer.B) == size:
		size = min(4*size, in.frameBytes+idleBytes)
		if err := in.awaitMemory(size); err != nil {
			return err
		}
		in.resize(size)
	case in.crowded && size < busyBytes && in.fits(busyBytes+1):
		in.resize(4 * size)
	}
	return nil
}

// fits gives large frames half of the budget and small ones three quarters, so that stalled large
// ones never hold up small ones, nor these ports the clients that have logged in.
func (in *input) fits(size int) bool {
	budget, quarters := in.peer.server.options.Budget, int64(3)
	if size > busyBytes {
		quarters = 2
	}
	return budget.Used()+int64(size) <= budget.Limit()/4*quarters
}

// awaitMemory lets one connection at a time overdraw, or unfinished frames could wait for each other.
func (in *input) awaitMemory(size int) error {
	server := in.peer.server
	for since := time.Now(); !in.overdrawn && !in.fits(size); {
		if time.Since(since) > server.options.TransferTimeout {
			return wire.Errorf(wire.Busy, "there was no memory to receive it for %v", server.options.TransferTimeout)
		}
		began := time.Now()
		select {
		case server.overdraft <- struct{}{}:
			in.overdrawn = true
		case <-time.After(memoryPoll):
		case <-in.peer.context.Done():
			return in.peer.ended()
		}
		in.began = in.began.Add(time.Since(began)) // the wait is not the client's fault
	}
	return nil
}

func (in *input) resize(size int) {
	budget := in.peer.server.options.Budget
	next := buffer.Get(size)
	budget.Take(cap(next.B))
	if in.buffer != nil {
		next.B = append(next.B, in.buffer.B...)
		budget.Give(cap(in.buffer.B))
		in.buffer.Release()
	}
	in.buffer = next
}

func (in *input) endOverdraft() {
	if in.overdrawn {
		in.overdrawn = false
		<-in.peer.server.overdraft
	}
}

// release drops the buffer with whatever it holds.
func (in *input) release() {
	if in.buffer != nil {
		in.peer.server.options.Budget.Give(cap(in.buffer.B))
		in.buffer.Release()
	}
	in.buffer, in.crowded = nil, false
	in.endOverdraft()
}
