package gosol

import (
	"strings"
	"sync/atomic"

	"github.com/sluicemq/sluice"
	"github.com/sluicemq/sluice/internal/topic"
)

// subscription is one pattern of a session's. Whoever takes it out of the link's map closes it.
type subscription struct {
	pattern string
	// earlier are the subscriptions that may match the same topics. Such messages are left to
	// them, so that the session gets each once.
	earlier []*subscription
	removed atomic.Bool

	settled chan struct{} // closed once the next two are set
	live    *sluice.Subscription
	err     error
}

// SubscribeTopic has MsgCB called for each message that matches topic, which may hold wildcards,
// from now on. A message arrives once, however many subscriptions match it. Subscribing again to
// the same topic changes nothing.
func SubscribeTopic(s SESSION, topic string) error {
	l, err := s.connected()
	if err != nil {
		return err
	}
	sub, isNew := l.addSubscription(topic)
	if isNew {
		sub.live, sub.err = l.client.Subscribe(ctx, topic, sub.handler(s))
		close(sub.settled)
	}
	<-sub.settled
	return sub.err
}

func (l *link) addSubscription(pattern string) (_ *subscription, isNew bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if sub := l.subscriptions[pattern]; sub != nil && !sub.ended() {
		return sub, false
	}
	sub := &subscription{pattern: pattern, settled: make(chan struct{})}
	for _, other := range l.subscriptions {
		if other.ended() {
			delete(l.subscriptions, other.pattern)
		} else if mayOverlap(pattern, other.pattern) {
			sub.earlier = append(sub.earlier, other)
		}
	}
	l.subscriptions[pattern] = sub
	return sub, true
}

// mayOverlap compares what comes before the first wildcard, and never wrongly says no.
func mayOverlap(a, b string) bool {
	a, _, _ = strings.Cut(strings.TrimSuffix(a, ">"), "*")
	b, _, _ = strings.Cut(strings.TrimSuffix(b, ">"), "*")
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

func (sub *subscription) ended() bool {
	select {
	case <-sub.settled:
		return sub.err != nil || sub.live.Err() != nil
	default:
		return false
	}
}

func (sub *subscription) handler(s *Session) func(sluice.Message) {
	handle := s.callbacks.MsgCB
	if handle == nil {
		return func(sluice.Message) {}
	}
	var translator translator
	discard := false
	return func(m sluice.Message) {
		e := translator.event(&m)
		if discard = discard || m.Dropped > 0 || m.Interrupted; len(sub.earlier) == 0 || !sub.leaves(translator.topic) {
			e.Discard, discard = discard, false
			handle(s, e)
		}
	}
}

// leaves reports whether an earlier subscription delivers that topic.
func (sub *subscription) leaves(name string) bool {
	for _, other := range sub.earlier {
		if !other.removed.Load() && topic.Match(other.pattern, name) && !other.ended() {
			return true
		}
	}
	return false
}

// UnsubscribeTopic undoes [SubscribeTopic] with the same topic, if there was one. MsgCB is not
// called for that subscription after it has returned.
func UnsubscribeTopic(s SESSION, topic string) error {
	l, err := s.connected()
	if err != nil {
		return err
	}
	l.mu.Lock()
	sub := l.subscriptions[topic]
	delete(l.subscriptions, topic)
	l.mu.Unlock()
	if sub == nil {
		return nil
	}
	sub.removed.Store(true)
	if <-sub.settled; sub.err != nil {
		return nil
	}
	return sub.live.Close()
}
