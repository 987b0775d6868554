// Package siq serves buffered queues as JSON over WebSocket, the way that SIQ's clients expect.
// docs/buffered-queues.md describes what they see.
package siq

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/broker"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/internal/ws"
)

// Options configure a Handler. Zero values are defaults.
type Options struct {
	Logger *slog.Logger
	// BatchSize is that of a queue which is made by its first use.
	BatchSize int
	// TransferTimeout is the time that a small frame has to arrive, and an answer to be read.
	TransferTimeout time.Duration
	// ShutdownTimeout is how long Close waits for clients to take their answers.
	ShutdownTimeout time.Duration
	MaxConnections  int
}

var errClosing = wire.Errorf(wire.Closing, "the broker is shutting down")

// Handler serves the protocol for a broker, which it does not own. It does not check Origin. It is
// safe for concurrent use, and Close stops it.
type Handler struct {
	broker       *broker.Broker
	options      Options
	sockets      *ws.Handler
	frameBytes   int
	streamBudget *buffer.Budget
	overdraft    chan struct{} // see input.awaitMemory

	closing context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu          sync.Mutex // covers connections, and keeps running from growing once closing is done
	connections map[*connection]struct{}
}

// NewHandler returns a handler for WebSocket requests.
func NewHandler(b *broker.Broker, options Options) *Handler {
	h := &Handler{
		broker: b,
		options: Options{
			Logger:          cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
			BatchSize:       cmp.Or(options.BatchSize, limit.DefaultBatchSize),
			TransferTimeout: cmp.Or(options.TransferTimeout, limit.Transfer),
			ShutdownTimeout: cmp.Or(options.ShutdownTimeout, limit.Shutdown),
			MaxConnections:  cmp.Or(options.MaxConnections, limit.Connections),
		},
		frameBytes:   b.MaxMessageBytes() + limit.FrameSlackBytes,
		streamBudget: buffer.NewBudget(b.FrameBudget().Limit()),
		overdraft:    make(chan struct{}, 1),
		connections:  make(map[*connection]struct{}),
	}
	h.closing, h.stop = context.WithCancel(context.Background())
	h.sockets = ws.NewMessageHandler(h.frameBytes, h.admit)
	return h
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.sockets.ServeHTTP(w, r) }

func (h *Handler) admit(socket *ws.Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closing.Err() != nil:
		_ = socket.CloseFor(errClosing)
	case len(h.connections) >= h.options.MaxConnections:
		_ = socket.CloseFor(wire.Errorf(wire.Limit, "the broker has its limit of %d connections", h.options.MaxConnections))
	default:
		c := newConnection(h, socket)
		h.connections[c] = struct{}{}
		h.running.Go(func() {
			defer h.forget(c)
			c.serve()
		})
	}
}

func (h *Handler) forget(c *connection) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.connections, c)
}

// Connections returns how many are open.
func (h *Handler) Connections() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.connections)
}

// Close stops reading, answers what was already read, and closes the connections. After
// ShutdownTimeout it cuts off those that remain. It returns once none is inside the broker.
func (h *Handler) Close() {
	h.mu.Lock()
	h.stop()
	open := slices.Collect(maps.Keys(h.connections))
	h.mu.Unlock()

	for _, c := range open {
		c.socket.SetReadDeadline(time.Unix(1, 0))
	}
	defer time.AfterFunc(h.options.ShutdownTimeout, func() {
		for _, c := range open {
			c.out.Fail(errClosing)
		}
	}).Stop()
	h.running.Wait()
	h.sockets.Close()
}
