package gosol

import "strconv"

// Callbacks are a session's handlers. Each may be nil. They run in the background, and none is
// called for a second event before it has returned from the first.
type Callbacks struct {
	MsgCB MsgHandler
	ErrCB ErrHandler
	PubCB PubHandler
	ConCB ConHandler
}

type (
	// MsgHandler gets the messages of subscriptions, bound queues and cache requests.
	MsgHandler func(SESSION, *MsgEvent)
	// ErrHandler gets the errors that no call can return. Without one they go to [log/slog].
	ErrHandler func(SESSION, *ErrEvent)
	// PubHandler gets the outcome of each [SendPersistentStreaming], in order.
	PubHandler func(SESSION, *PubEvent)
	// ConHandler gets the changes of the connection.
	ConHandler func(SESSION, *ConEvent)
)

// MsgEvent is a received message. It shares memory with those that arrived alongside, so to keep a
// few out of many for long, copy their buffers.
type MsgEvent struct {
	// Destination is where the message was sent: a topic, even if a queue then attracted it, or a queue.
	Destination string
	// Flow and MsgId name a delivery from a queue, for [AckMsg]. They are 0 for other messages.
	Flow, MsgId uint64
	Buffer      []byte
	// ReqId is that of the [CacheReq] which the message answers, and otherwise 0.
	ReqId    int
	DestType DestType
	// Redelivered says that the queue may have delivered the message before.
	Redelivered bool
	// Discard says that the subscriptions have lost messages, or may have, just before this one.
	Discard bool
}

// PubEvent is the outcome of a streamed message.
type PubEvent struct {
	Type            PubEventType
	CorrelationData any
	// Err says why a message was rejected. If it is sluice.ErrUnknownOutcome, it may yet be stored.
	Err error
}

// ConEvent is a change of the connection.
type ConEvent struct {
	Type ConEventType
	// Err says why the connection was lost, or why the session gave up.
	Err error
}

// ErrEvent is an error that came after the call that it belongs to had returned.
type ErrEvent struct {
	FNName string // such as "BindQueue"
	Err    error
}

// DestType says whether a destination is a topic or a queue.
type DestType uint8

// The kinds of destination.
const (
	TOPIC DestType = iota
	QUEUE
)

// FwdMode says when a queue delivers a message.
type FwdMode uint8

const (
	// STORE_FWD delivers it once it is on disk.
	STORE_FWD FwdMode = iota
	// CUT_THRU delivers it while it is being written.
	CUT_THRU
)

// AckMode says who settles a queue's messages.
type AckMode uint8

const (
	// AUTO_ACK settles a message when MsgCB has returned.
	AUTO_ACK AckMode = iota
	// MANUAL_ACK leaves that to [AckMsg].
	MANUAL_ACK
)

// PubEventType is the outcome of a streamed message.
type PubEventType uint8

const (
	// ACK says that the broker has accepted the message, and that it is on disk wherever it is kept.
	ACK PubEventType = iota
	// REJECT says that it has not, or that the outcome is unknown.
	REJECT
)

// ConEventType says what happened to the connection.
type ConEventType uint8

const (
	// UP is the first event.
	UP ConEventType = iota
	// RECONNECTING means that the connection was lost.
	RECONNECTING
	// RECONNECTED means that it is back, with its subscriptions and queues.
	RECONNECTED
	// DOWN is the last event, after [Disconnect] or when the session gives up reconnecting.
	DOWN
)

func (t DestType) String() string     { return nameOf(t, "TOPIC", "QUEUE") }
func (m FwdMode) String() string      { return nameOf(m, "STORE_FWD", "CUT_THRU") }
func (m AckMode) String() string      { return nameOf(m, "AUTO_ACK", "MANUAL_ACK") }
func (t PubEventType) String() string { return nameOf(t, "ACK", "REJECT") }
func (t ConEventType) String() string { return nameOf(t, "UP", "RECONNECTING", "RECONNECTED", "DOWN") }

func nameOf[T ~uint8](value T, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return strconv.Itoa(int(value))
}

// slab hands out events that are never used again, as callbacks may keep them, with one allocation
// for many. It starts small, since most receivers are quiet. One goroutine uses it at a time.
type slab[T any] struct {
	events []T
	used   int
}

func (s *slab[T]) next() *T {
	const most = 256
	if s.used == len(s.events) {
		s.events, s.used = make([]T, min(2*len(s.events)+1, most)), 0
	}
	s.used++
	return &s.events[s.used-1]
}
