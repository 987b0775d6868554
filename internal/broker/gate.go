package broker

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/sink"
	"github.com/sluicemq/sluice/internal/wire"
)

const (
	gatePoll = 5 * time.Millisecond
	// handOverTime is how long a frame counts as large output of its own, if it is not released
	// sooner. By then it, or what an adapter made of it, is counted by an outbox.
	handOverTime = time.Second
)

// gate makes the checks and charges of pass one step.
var gate sync.Mutex

// pass calls produce once the process has room for a frame with a message of size bytes. Without
// that, every receiver that does not read would hold its own copy of a largest message.
func (b *Broker) pass(size int, produce func() (*buffer.Buffer, error)) (frame *buffer.Buffer, err error) {
	defer func() { b.noteDamage(err) }()
	if size <= buffer.LargeBytes {
		return b.counters.deliver(produce())
	}
	for waited := time.Duration(0); !b.takeLarge(size); waited += gatePoll {
		if waited > limit.LargeMessageWait {
			return nil, wire.Errorf(wire.Busy, "for %v, clients that read slowly have held all the memory for large messages", limit.LargeMessageWait)
		}
		select {
		case <-b.draining:
			return nil, errClosing
		case <-time.After(gatePoll):
		}
	}
	give := sync.OnceFunc(func() { buffer.CountOutput(size, -1) })
	frame, err = b.counters.deliver(produce())
	if frame == nil || len(frame.B) <= buffer.LargeBytes {
		give()
	} else {
		frame.OnRelease = give
		time.AfterFunc(handOverTime, give)
	}
	return frame, err
}

func (b *Broker) takeLarge(size int) bool {
	gate.Lock()
	defer gate.Unlock()
	if held := buffer.LargeOutput(); held > 0 && held+int64(size) > 2*b.budgets.frames.Limit() {
		return false
	}
	buffer.CountOutput(size, 1)
	return true
}

// gated is a flow as the broker gives it out.
type gated struct {
	sink.Source
	broker *Broker
}

func (g gated) Next(maxBytes int) (*buffer.Buffer, error) {
	return g.broker.pass(g.Upcoming(), func() (*buffer.Buffer, error) { return g.Source.Next(maxBytes) })
}
