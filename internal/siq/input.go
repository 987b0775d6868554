package siq

import (
	"errors"
	"os"
	"time"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/node"
	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/internal/ws"
)

const (
	// The buffer starts at idleBytes, which is never refused, and grows to busyBytes while reads fill
	// it. Only a frame that needs more gets more.
	idleBytes = 1 << 10
	busyBytes = 256 << 10
	// restAfter is how long a quiet connection keeps a larger buffer.
	restAfter = 250 * time.Millisecond
	// memoryPoll is how often a connection that waits for memory looks again.
	memoryPoll = 10 * time.Millisecond
)

// input collects a connection's frames, in a buffer that is charged to the broker's budget. Only
// the reader uses it.
type input struct {
	handler *Handler
	session *node.Session
	socket  *ws.Conn

	buffer    *buffer.Buffer
	readAt    int   // where the last read began
	ends      []int // of the frames that it completed, from readAt
	crowded   bool  // it brought more than half a buffer
	overdrawn bool
	began     time.Time // of the unfinished frame
}

// frames lends each frame that the last read completed.
func (in *input) frames(yield func([]byte) bool) {
	start := 0
	for _, end := range in.ends {
		if !yield(in.buffer.B[start : in.readAt+end]) {
			return
		}
		start = in.readAt + end
	}
}

// read waits for more bytes, which invalidates the frames.
func (in *input) read() error {
	if err := in.makeRoom(); err != nil {
		return err
	}
	held, size := len(in.buffer.B), cap(in.buffer.B)
	var deadline time.Time
	if held > 0 {
		if in.began.IsZero() {
			in.began = time.Now()
		}
		deadline = in.began.Add(limit.TransferTime(in.handler.options.TransferTimeout, held))
	} else if size > idleBytes {
		deadline = time.Now().Add(restAfter)
	}
	// In this order, so that the deadline by which others interrupt the read cannot be overwritten unseen.
	if in.socket.SetReadDeadline(deadline); in.stopped() != nil {
		return in.stopped()
	}
	got, err := in.socket.ReadMessages(in.buffer.B[held:min(size, held+busyBytes)], &in.ends)
	in.buffer.B, in.readAt, in.crowded = in.buffer.B[:held+got], held, got > size/2
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case in.stopped() != nil:
		return in.stopped()
	case held > 0:
		return wire.Errorf(wire.Timeout, "the rest of the frame did not arrive in time")
	}
	in.release()
	return nil
}

// stopped returns why nothing more is to be read, or nil.
func (in *input) stopped() error {
	if in.handler.closing.Err() != nil {
		return errClosing
	}
	return in.session.Err()
}

// makeRoom drops the frames that have been run, and sizes the buffer by what has really arrived.
func (in *input) makeRoom() error {
	if in.buffer == nil {
		in.resize(idleBytes)
		return nil
	}
	if len(in.ends) > 0 {
		done := in.readAt + in.ends[len(in.ends)-1]
		in.buffer.B = in.buffer.B[:copy(in.buffer.B, in.buffer.B[done:])]
		in.ends, in.began = in.ends[:0], time.Time{}
		if cap(in.buffer.B) > busyBytes || in.overdrawn {
			in.resize(max(len(in.buffer.B), idleBytes))
			in.endOverdraft()
		}
	}
	switch size := cap(in.buffer.B); {
	case len(in.buffer.B) == size:
		// The socket refuses a frame over the limit. The extra room is for the framing that ends it.
		size = min(4*size, in.handler.frameBytes+idleBytes)
		if err := in.awaitMemory(size); err != nil {
			return err
		}
		in.resize(size)
	case in.crowded && size < busyBytes && in.fits(4*size, 2):
		in.resize(min(4*size, busyBytes))
	}
	return nil
}

// fits reports whether size more bytes stay within some quarters of the budget.
func (in *input) fits(size int, quarters int64) bool {
	budget := in.handler.node.FrameBudget()
	return budget.Used()+int64(size) <= budget.Limit()/4*quarters
}

// awaitMemory shares the budget by FLEP's rules. Large frames get half of it and small ones more
// than all, so that stalled large frames never hold up ordinary traffic. One connection at a time
// may overdraw, or unfinished frames could wait for each other for ever.
func (in *input) awaitMemory(size int) error {
	quarters := int64(6)
	if size > busyBytes {
		quarters = 2
	}
	for since := time.Now(); !in.overdrawn && !in.fits(size, quarters); {
		if patience := in.handler.options.TransferTimeout; time.Since(since) > patience {
			return wire.Errorf(wire.Busy, "there was no memory to receive the frame for %v", patience)
		}
		select {
		case in.handler.overdraft <- struct{}{}:
			in.overdrawn = true
		case <-time.After(memoryPoll):
		case <-in.handler.closing.Done():
			return errClosing
		}
		in.began = time.Time{} // the wait is not the client's fault
	}
	return nil
}

func (in *input) resize(size int) {
	budget := in.handler.node.FrameBudget()
	budget.Take(buffer.Capacity(size))
	next := buffer.Get(size)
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
		<-in.handler.overdraft
	}
}

// release drops the buffer with whatever it holds.
func (in *input) release() {
	if in.buffer != nil {
		in.handler.node.FrameBudget().Give(cap(in.buffer.B))
		in.buffer.Release()
	}
	in.buffer, in.ends = nil, nil
	in.endOverdraft()
}
