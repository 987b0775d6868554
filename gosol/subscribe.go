package gosol

import (
	"errors"
	"slices"
	"sync"

	"github.com/sluicemq/sluice"
)

// topics are a session's patterns. They share one subscription, so that messages keep their order
// across them, and arrive once.
type topics struct {
	mu   sync.Mutex           // held while the broker is asked, but never while waiting for a callback
	live *sluice.Subscription // nil without patterns
}

// SubscribeTopic has MsgCB called for each message that matches topic, which may hold wildcards,
// from now on. A message arrives once, however many subscriptions match it, and in order with those
// of the others. Subscribing again to the same topic changes nothing.
func SubscribeTopic(s SESSION, topic string) error {
	l, err := s.connected()
	if err != nil {
		return err
	}
	t := &l.topics
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.live != nil {
		// The broker is asked also for a repeat, as the subscription may have ended unnoticed.
		patterns := t.live.Patterns()
		if at, found := slices.BinarySearch(patterns, topic); !found {
			patterns = slices.Insert(patterns, at, topic)
		}
		if err := t.set(patterns); t.live != nil {
			return err
		}
	}
	t.live, err = l.client.Subscribe(ctx, topic, liveHandler(s))
	return err
}

// set forgets a subscription that turns out to have ended, which ErrCB hears of.
func (t *topics) set(patterns []string) error {
	err := t.live.SetPatterns(ctx, patterns...)
	if err != nil && (t.live.Err() != nil || errors.Is(err, sluice.ErrDisconnected) || errors.Is(err, sluice.ErrClosing) || errors.Is(err, sluice.ErrNotLeader)) {
		t.live, err = nil, nil
	}
	return err
}

func liveHandler(s *Session) func(sluice.Message) {
	handle := s.callbacks.MsgCB
	if handle == nil {
		return func(sluice.Message) {}
	}
	var translator translator
	return func(m sluice.Message) {
		e := translator.event(&m)
		e.Discard = m.Dropped > 0 || m.Interrupted
		handle(s, e)
	}
}

// UnsubscribeTopic undoes [SubscribeTopic] with the same topic, if there was one. Messages that
// were already on their way may still arrive.
func UnsubscribeTopic(s SESSION, topic string) error {
	l, err := s.connected()
	if err != nil {
		return err
	}
	unused, err := l.topics.remove(topic)
	if unused != nil {
		return unused.Close()
	}
	return err
}

// remove hands over the subscription if that was its last pattern. Closing it waits for MsgCB.
func (t *topics) remove(topic string) (unused *sluice.Subscription, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.live == nil {
		return nil, nil
	}
	patterns := t.live.Patterns()
	at, found := slices.BinarySearch(patterns, topic)
	if !found {
		return nil, nil
	}
	err := t.set(slices.Delete(patterns, at, at+1))
	if len(patterns) == 1 {
		unused, t.live = t.live, nil
	}
	return unused, err
}
