package gosol

import (
	"github.com/sluicemq/sluice"
)

// SendDirect queues a message for a topic and returns. It is delivered at most once.
func SendDirect(s SESSION, topic string, payload []byte) error {
	l, err := s.connected()
	if err != nil {
		return err
	}
	return l.client.PublishDirect(ctx, topic, payload)
}

// SendPersistent sends a message and waits for its outcome, also through a reconnect. An unknown
// queue is made, exclusive and with no delivery limit. A topic that nothing matches is an error.
func SendPersistent(s SESSION, dest string, t DestType, payload []byte) error {
	l, err := s.connected()
	switch {
	case err != nil:
	case t == QUEUE:
		err = l.client.Send(ctx, dest, payload)
	case t == TOPIC:
		_, err = l.client.Publish(ctx, dest, payload)
	default:
		err = errDestType(t)
	}
	return err
}

// SendPersistentStreaming is [SendPersistent] that waits only while the window is full. If it
// returns nil, PubCB gets the outcome, with correlation, exactly once.
func SendPersistentStreaming(s SESSION, dest string, t DestType, payload []byte, correlation any) error {
	l, err := s.connected()
	switch {
	case err != nil:
		return err
	case t == QUEUE:
		return l.stream.Publish(ctx, sluice.QueueTopic(dest), payload, correlation)
	case t == TOPIC:
		return l.stream.Publish(ctx, dest, payload, correlation)
	}
	return errDestType(t)
}

func errDestType(t DestType) error {
	return invalid("the destination type is %v, not TOPIC or QUEUE", t)
}

func (l *link) published(correlation any, _ sluice.Ack, err error) {
	s := l.session
	if s.callbacks.PubCB == nil {
		if err != nil {
			l.client.Report(&rejection{err})
		}
		return
	}
	e := l.outcomes.next()
	if e.CorrelationData = correlation; err != nil {
		e.Type, e.Err = REJECT, err
	}
	s.callbacks.PubCB(s, e)
}

// rejection is the failure of a streamed message in a session that has no PubCB.
type rejection struct{ error }

func (r *rejection) Unwrap() error { return r.error }
