package sluice

import (
	"context"
	"io"
	"strconv"
	"sync"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

// flow is a stream of frames of deliveries on one connection, and ends with it. The connection's
// reader adds frames, which the window bounds, and one goroutine takes them.
type flow struct {
	conn    *conn
	id      int64
	opened  mailbox
	arrived bell
	owed    int // bytes taken and not yet credited; the taker's own

	mu     sync.Mutex // covers frames and ended
	frames [][]byte
	ended  error // io.EOF when complete
}

// openFlow sends a command such as FLOW.LIVE. Its answer arrives in the flow's mailbox.
func (c *conn) openFlow(verb, options string) *flow {
	f := &flow{conn: c, opened: make(mailbox, 1), arrived: newBell()}
	c.mu.Lock()
	c.lastFlow++
	f.id = c.lastFlow
	c.flows[f.id] = f
	c.mu.Unlock()
	c.send(f.command(verb, strconv.Itoa(limit.ClientFlowBytes), options), f.opened)
	return f
}

func (f *flow) command(verb string, arguments ...string) []byte {
	return wire.AppendCommand(nil, append([]string{verb, strconv.FormatInt(f.id, 10)}, arguments...)...)
}

// awaitOpen returns the answer to openFlow. After an error the flow is closed.
func (f *flow) awaitOpen(ctx context.Context) (wire.Reply, error) {
	reply, err := f.conn.await(ctx, f.opened)
	if err != nil {
		f.close()
	}
	return reply, err
}

// takePush ignores kinds that it does not know, which a newer broker may send.
func (c *conn) takePush(items []wire.Reply) error {
	if len(items) == 2 && string(items[0].Bytes) == "error" {
		return items[1].Err()
	}
	f := c.flowOf(items)
	if f == nil || len(items) != 3 {
		return nil
	}
	switch string(items[0].Bytes) {
	case "data":
		f.mu.Lock()
		f.frames = append(f.frames, items[2].Bytes)
		f.mu.Unlock()
		f.arrived.ring()
		c.headroom.note(len(items[2].Bytes))
	case "end":
		if err := items[2].Err(); err != nil {
			f.finish(public(err))
		} else {
			f.finish(io.EOF)
		}
	}
	return nil
}

// flowOf returns the open flow that a push is for, or nil.
func (c *conn) flowOf(items []wire.Reply) *flow {
	if len(items) < 2 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.flows[items[1].Number]
}

// finish makes next return err once the frames so far are taken.
func (f *flow) finish(err error) {
	f.mu.Lock()
	if f.ended == nil {
		f.ended = err
	}
	f.mu.Unlock()
	f.arrived.ring()
}

// next hands over a frame, and gives credit for the earlier ones. It returns io.EOF at the end of
// a complete flow, and the connection's error if that was lost first.
func (f *flow) next(ctx context.Context) ([]byte, error) {
	if f.owed >= limit.ClientFlowBytes/4 {
		f.conn.send(f.command("FLOW.CREDIT", strconv.Itoa(f.owed)), nil)
		f.owed = 0
	}
	for {
		if frame, err := f.poll(); frame != nil || err != nil {
			f.owed += len(frame)
			return frame, err
		}
		select {
		case <-f.arrived:
		case <-f.conn.life.Done():
			f.finish(f.conn.err())
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (f *flow) poll() ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.frames) == 0 {
		return nil, f.ended
	}
	return shift(&f.frames), nil
}

// close tells the broker, and returns where its answer will arrive, or nil if the flow was closed
// before. Any goroutine may call it.
func (f *flow) close() mailbox {
	c := f.conn
	c.mu.Lock()
	open := c.flows[f.id] != nil
	delete(c.flows, f.id)
	c.mu.Unlock()
	if !open {
		return nil
	}
	closed := make(mailbox, 1)
	c.send(f.command("FLOW.CLOSE"), closed)
	return closed
}
