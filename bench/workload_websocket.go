package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"time"
)

// A webWorkload needs a peer's WebSocket listener, which the other rows spare it.
type webWorkload interface{ needsWebSocket() }

// webFanOut is liveThroughput with the subscribers on WebSocket. window is how far the publisher may
// be ahead of the slowest of them.
type webFanOut struct {
	subscribers, window int64
	duration            time.Duration
}

func (webFanOut) needsWebSocket()    {}
func (webFanOut) storedBytes() int64 { return 0 }

func (w webFanOut) run(ctx context.Context, t *trial) (float64, error) {
	return liveThroughput{
		size: smallMessageBytes, subscribers: int(min(w.subscribers, scaled(t, w.subscribers))),
		duration: w.duration, window: w.window, overWebSocket: true,
	}.run(ctx, t)
}

// An idleScript stands in for a client library, of which 10,000 would not fit in one process.
type idleScript struct {
	path         string
	hello, ready string // what subscribes, and what says that it has
	ping, pong   string // the broker's keepalive, and its answer
}

// idleSubscribers lets many WebSocket subscribers rest. Its figure is the broker's resident memory.
// Then each must receive a message, which shows that they all were there.
type idleSubscribers struct {
	count int64
	rest  time.Duration
}

func (idleSubscribers) needsWebSocket()    {}
func (idleSubscribers) storedBytes() int64 { return 0 }

func (w idleSubscribers) run(ctx context.Context, t *trial) (float64, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	script, payload := t.system.(webSystem).idleScript(liveTopic), fillPayload(make([]byte, smallMessageBytes), 0)
	var receiving sync.WaitGroup
	for i := range min(w.count, scaled(t, w.count)) {
		socket, err := dialWebSocket(ctx, t.site.security, t.site.webAddress()+script.path)
		if err == nil {
			t.clients = append(t.clients, socket)
			err = script.subscribe(ctx, socket)
		}
		if err != nil {
			return 0, fmt.Errorf("subscriber %d (see ulimit -n): %w", i+1, cause(ctx, err))
		}
		receiving.Go(func() {
			if err := script.await(socket, payload); err != nil {
				fail(fmt.Errorf("subscriber %d: %w", i+1, err))
			}
		})
	}
	select {
	case <-time.After(scaled(t, w.rest)):
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	resident, _, err := processMemory(t.broker.pid())
	if err != nil {
		return 0, err
	}
	publisher, err := connect[liveClient](ctx, t)
	if err == nil {
		err = publisher.cast(ctx, liveTopic, payload)
	}
	if err == nil {
		err = publisher.send(ctx)
	}
	if err == nil {
		receiving.Wait()
	}
	return float64(resident), cause(ctx, err)
}

// subscribe also has the socket closed when ctx ends, which ends any wait on it.
func (s idleScript) subscribe(ctx context.Context, socket net.Conn) error {
	context.AfterFunc(ctx, func() { socket.Close() })
	if _, err := socket.Write([]byte(s.hello)); err != nil {
		return err
	}
	return s.await(socket, []byte(s.ready))
}

// await reads until want has come, and answers keepalives meanwhile.
func (s idleScript) await(socket net.Conn, want []byte) error {
	var heard []byte
	for chunk := make([]byte, 512); !bytes.Contains(heard, want); {
		size, err := socket.Read(chunk)
		heard = append(heard, chunk[:size]...)
		if before, after, pinged := bytes.Cut(heard, []byte(s.ping)); pinged && err == nil {
			heard = append(before, after...)
			_, err = socket.Write([]byte(s.pong))
		}
		if err != nil {
			return fmt.Errorf("after %.100q: %w", heard, err)
		}
	}
	return nil
}
