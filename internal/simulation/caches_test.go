package simulation

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/internal/broker"
	"github.com/sluicemq/sluice/internal/topic"
	"github.com/sluicemq/sluice/internal/wire"
)

type cacheModel struct {
	wire.CacheConfig
	topics map[string][]*message // nil while there is no such cache
}

func (w *world) planCaches() {
	for i := range 2 {
		w.caches = append(w.caches, &cacheModel{CacheConfig: wire.CacheConfig{
			Name: fmt.Sprint("cache-", i), Patterns: []string{pick(w, patterns...)}, Depth: pick(w, 1, 3), MaxAgeMs: pick[int64](w, 0, 0, 2000),
		}})
	}
}

func (c *cacheModel) add(m *message) {
	c.topics[m.topic] = append(c.topics[m.topic], m)
	c.limitDepth()
}

func (c *cacheModel) limitDepth() {
	for name, messages := range c.topics {
		c.topics[name] = messages[max(len(messages)-c.Depth, 0):]
	}
}

func (w *world) createCache(c *cacheModel) {
	w.do(command{name: "create " + c.Name, call: func(b *broker.Broker) error { return b.CreateCache(c.CacheConfig) }, done: func() {
		c.topics = map[string][]*message{}
	}})
}

func (w *world) deleteCache(c *cacheModel) {
	w.do(command{"delete " + c.Name, func(b *broker.Broker) error { return b.DeleteCache(c.Name) }, wire.NoCache, func() { c.topics = nil }})
}

func (w *world) manageCache() {
	c, pattern, depth := pick(w, w.caches...), pick(w, patterns...), pick(w, 1, 2, 5)
	switch roll := w.random.IntN(5); {
	case c.topics == nil:
		w.createCache(c)
	case roll == 0:
		w.deleteCache(c)
	case roll < 3:
		w.do(command{name: "purge " + c.Name, call: func(b *broker.Broker) error { return b.PurgeCache(c.Name, pattern) }, done: func() {
			maps.DeleteFunc(c.topics, func(name string, _ []*message) bool { return topic.Match(pattern, name) })
		}})
	default:
		w.do(command{name: "change the depth of " + c.Name, call: func(b *broker.Broker) error {
			return b.UpdateCache(c.Name, func(c *wire.CacheConfig) error { c.Depth = depth; return nil })
		}, done: func() {
			c.Depth = depth
			c.limitDepth()
		}})
	}
}

func (w *world) auditCache(c *cacheModel) {
	flow, err := w.broker.ReadCache(wire.CacheOptions{Cache: c.Name}, func() {})
	if c.topics == nil {
		if wire.CodeOf(err) != wire.NoCache {
			w.failf("%s was deleted, and reading it gives %v", c.Name, err)
		}
		return
	}
	held := map[string][]*message{}
	w.readAll(c.Name, flow, err, func(cursor *wire.Cursor) {
		m := w.identify(cursor)
		held[m.topic] = append(held[m.topic], m)
	})
	for _, name := range topics {
		got, want := held[name], c.topics[name]
		for len(want) > len(got) && c.MaxAgeMs > 0 && now().Sub(want[0].sentAt) >= wire.Duration(c.MaxAgeMs) {
			want = want[1:]
		}
		if !slices.Equal(got, want) {
			w.failf("%s holds %v, want %v", c.Name, got, want)
		}
	}
}
