package broker

import (
	"strings"
	"sync"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/live"
	"github.com/sluicemq/sluice/internal/topic"
	"github.com/sluicemq/sluice/internal/wire"
)

// router knows who receives what. Publishers route at the same time, and outside the sequencer; the
// versions tell them afterwards whether the result still holds.
type router struct {
	mu            sync.RWMutex
	sinks         topic.Table[link]
	sinkVersion   uint64 // changes only while Broker.mu is held too
	live          topic.Table[*live.Subscription]
	liveVersion   uint64
	subscriptions map[*live.Subscription][]string
	livePatterns  int
	ended         error
}

// link is one reason why a topic does, or does not, reach a sink.
type link struct {
	*target
	role role
}

// Where several links to one sink match, the lowest role decides.
type role uint8

const (
	ownTopic role = iota
	excluded
	included
)

func patternLink(t *target, pattern string) (string, link) {
	if pattern, ok := strings.CutPrefix(pattern, "!"); ok {
		return pattern, link{t, excluded}
	}
	return pattern, link{t, included}
}

func (r *router) changeSinks(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sinkVersion++
	change()
}

func (r *router) addTarget(t *target)    { r.changeSinks(func() { r.link(t) }) }
func (r *router) removeTarget(t *target) { r.changeSinks(func() { r.unlink(t) }) }

func (r *router) replaceTarget(t *target, d *definition) {
	r.changeSinks(func() {
		r.unlink(t)
		t.definition, t.basics = d, d.basics()
		r.link(t)
	})
}

func (r *router) link(t *target) {
	if own := t.ownTopic(); own != "" {
		r.sinks.AddLiteral(own, link{t, ownTopic})
	}
	for _, pattern := range t.patterns {
		r.sinks.Add(patternLink(t, pattern))
	}
}

func (r *router) unlink(t *target) {
	r.sinks.RemoveLiteral(t.ownTopic(), link{t, ownTopic})
	for _, pattern := range t.patterns {
		r.sinks.Remove(patternLink(t, pattern))
	}
}

// subscribe takes over patterns.
func (r *router) subscribe(s *live.Subscription, patterns []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended != nil {
		return r.ended
	}
	if r.livePatterns+len(patterns) > limit.Subscriptions {
		return wire.Errorf(wire.Limit, "live subscriptions hold %d patterns; the limit is %d", r.livePatterns, limit.Subscriptions)
	}
	if r.subscriptions == nil {
		r.subscriptions = map[*live.Subscription][]string{}
	}
	r.liveVersion++
	s.Order, r.subscriptions[s] = r.liveVersion, patterns
	r.livePatterns += len(patterns)
	for _, pattern := range patterns {
		r.live.Add(pattern, s)
	}
	return nil
}

func (r *router) unsubscribe(s *live.Subscription) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.liveVersion++
	for _, pattern := range r.subscriptions[s] {
		r.live.Remove(pattern, s)
		r.livePatterns--
	}
	delete(r.subscriptions, s)
}

func (r *router) endSubscriptions(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = cause
	for s := range r.subscriptions {
		s.End(cause)
	}
}
