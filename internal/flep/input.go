package flep

import (
	"context"
	"net"
	"time"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/wire"
)

const (
	// Reads start at minReadBytes, which is never refused, and grow while they come back full.
	minReadBytes = 1 << 10
	maxReadBytes = 512 << 10
	// memoryPoll is how often a connection that waits for memory looks again.
	memoryPoll = 10 * time.Millisecond
)

// inputMemory shares a budget among the connections' unfinished frames. Those could hold all of it
// and wait for each other for ever, so one connection at a time may overdraw to finish its frame.
// Large frames get half of the budget. Small ones may go half beyond it, which is more than the
// overdraft can take, so that stalled large frames never hold up ordinary traffic.
type inputMemory struct {
	budget    *buffer.Budget
	overdraft chan struct{} // holds a token while the right is taken
	patience  time.Duration
}

// takeWithin charges size bytes if the budget then stays within some quarters of its limit.
func (m *inputMemory) takeWithin(quarters int64, size int) bool {
	if m.budget.Take(size); m.budget.Used() <= m.budget.Limit()/4*quarters {
		return true
	}
	m.budget.Give(size)
	return false
}

// input is a connection's read buffer. Only its reader uses it.
type input struct {
	socket   net.Conn
	memory   *inputMemory
	readIdle func() error

	buffer    *buffer.Buffer // nil while idle
	start     int            // of the unparsed bytes
	readBytes int            // the buffer size that recent reads call for
	overdrawn bool
}

func (in *input) unparsed() []byte {
	if in.buffer == nil {
		return nil
	}
	return in.buffer.B[in.start:]
}

func (in *input) space() []byte { return in.buffer.B[len(in.buffer.B):cap(in.buffer.B)] }

// read waits for more bytes. makeRoom comes first.
func (in *input) read() error {
	if in.buffer == nil {
		if in.readIdle != nil {
			return in.readIdle()
		}
		in.acquire(minReadBytes)
	}
	space := in.space()
	size, err := in.socket.Read(space[:min(len(space), maxReadBytes)])
	if size == 0 {
		return err
	}
	in.received(size)
	return nil
}

func (in *input) received(size int) {
	filled := size == len(in.space())
	in.buffer.B = in.buffer.B[:len(in.buffer.B)+size]
	if filled && cap(in.buffer.B) >= in.readBytes {
		in.readBytes = min(in.readBytes*4, maxReadBytes)
	} else if !filled && len(in.buffer.B) < in.readBytes/8 {
		in.readBytes = max(in.readBytes/2, minReadBytes)
	}
}

// makeRoom readies the buffer for a read, which invalidates parsed frames. The unfinished frame is
// known to need at least needed bytes, and is refused at most.
func (in *input) makeRoom(ctx context.Context, needed, most int) error {
	held := len(in.unparsed())
	if held == 0 {
		in.release()
		return nil
	}
	if in.overdrawn && in.start > 0 {
		// The frame that overdrew is done. What was read beyond it is less than one read.
		in.memory.budget.Take(buffer.Capacity(held))
		in.moveTo(held)
		in.endOverdraft()
	}
	size := cap(in.buffer.B)
	switch {
	case held == size:
		return in.grow(ctx, needed, most)
	case (size < in.readBytes || size > maxReadBytes && in.start > 0) && held < in.readBytes && in.spare(in.readBytes):
		in.moveTo(in.readBytes)
	case in.start > 0 && (needed == 0 || in.start+needed > size):
		in.buffer.B = in.buffer.B[:copy(in.buffer.B, in.unparsed())]
		in.start = 0
	}
	return nil
}

// grow enlarges a buffer that one frame fills, in proportion to what has really arrived.
func (in *input) grow(ctx context.Context, needed, most int) error {
	held := len(in.unparsed())
	size := min(held*4, most)
	if needed > held {
		size = min(size, max(needed+minReadBytes, held+held/4))
	}
	if size < in.readBytes && in.spare(in.readBytes) {
		in.moveTo(in.readBytes)
		return nil
	}
	if err := in.charge(ctx, buffer.Capacity(size)); err != nil {
		return err
	}
	in.moveTo(size)
	return nil
}

// spare charges for a buffer that only makes reading faster, if memory is plentiful.
func (in *input) spare(size int) bool { return in.memory.takeWithin(3, size) }

func (in *input) charge(ctx context.Context, size int) error {
	quarters := int64(6)
	if size > maxReadBytes {
		quarters = 2
	}
	for waited := time.Duration(0); !in.overdrawn; waited += memoryPoll {
		if in.memory.takeWithin(quarters, size) {
			return nil
		}
		if waited > in.memory.patience {
			return wire.Errorf(wire.Busy, "there was no memory to receive the command for %v", in.memory.patience)
		}
		select {
		case in.memory.overdraft <- struct{}{}:
			in.overdrawn = true
		case <-time.After(memoryPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	in.memory.budget.Take(size)
	return nil
}

// acquire gives the empty input a buffer of size bytes, or of the least size if memory is short.
func (in *input) acquire(size int) {
	if !in.spare(size) {
		size = minReadBytes
		in.memory.budget.Take(size)
	}
	in.buffer = buffer.Get(size)
}

// moveTo moves the unparsed bytes to a new buffer, which the caller has charged for.
func (in *input) moveTo(size int) {
	next := buffer.Get(size)
	next.B = append(next.B, in.unparsed()...)
	in.dropBuffer()
	in.buffer = next
}

func (in *input) dropBuffer() {
	if in.buffer != nil {
		in.memory.budget.Give(cap(in.buffer.B))
		in.buffer.Release()
		in.buffer, in.start = nil, 0
	}
}

func (in *input) endOverdraft() {
	if in.overdrawn {
		in.overdrawn = false
		<-in.memory.overdraft
	}
}

// chargeTo moves the charge for the buffer, and those to come, to other memory.
func (in *input) chargeTo(memory *inputMemory) {
	in.endOverdraft()
	if in.buffer != nil {
		in.memory.budget.Give(cap(in.buffer.B))
		memory.budget.Take(cap(in.buffer.B))
	}
	in.memory = memory
}

// release drops the buffer with whatever it holds.
func (in *input) release() {
	in.dropBuffer()
	in.endOverdraft()
}
