package broker

import (
	"cmp"

	"github.com/sluicemq/sluice/internal/wire"
)

// QueueDefaults are the settings of queues that are made by their first use. The zero value is the broker's own.
type QueueDefaults wire.QueueConfig

// Check refuses settings that no such queue could have.
func (d QueueDefaults) Check() error {
	if d.Temporary {
		return wire.Errorf(wire.Invalid, "a queue that is made by its first use cannot be temporary")
	}
	return (&definition{Queue: new(d.For("(defaults)"))}).complete()
}

// For returns the settings of the queue with that name.
func (d QueueDefaults) For(name string) wire.QueueConfig {
	if d.Name = name; d.DeadLetter == name {
		d.DeadLetter = "" // it cannot be its own
	}
	return wire.QueueConfig(d)
}

// makeMissing makes the sinks that the batch needs, and routes it again. A message whose sink cannot
// be made is rejected with the reason.
func (b *Broker) makeMissing(p *plan, records []byte, by *Publisher) (made []*target) {
	refusals := map[string]*wire.Error{} // by topic
	for _, name := range p.missing {
		if b.overlay.targets[name] != nil || refusals[name.ownTopic()] != nil {
			continue
		}
		d := name.implicit()
		if d.Queue != nil {
			*d.Queue = by.QueueDefaults.For(name.name)
		}
		if d.Queue != nil && by.PermitQueue != nil {
			if err := by.PermitQueue(*d.Queue); err != nil {
				refusals[name.ownTopic()] = wire.AsError(err)
				continue
			}
		}
		if full := b.space.refuse(0); full != nil {
			refusals[name.ownTopic()] = full
		} else if err := b.sequenceImplicit(d); err != nil {
			refusals[name.ownTopic()] = wire.AsError(err)
		} else {
			made = append(made, b.overlay.targets[name])
		}
	}
	_ = b.route(p, records, false)
	for i := range p.spans {
		if s := &p.spans[i]; s.err != nil && (s.err.Code == wire.NoLog || s.err.Code == wire.NoQueue) {
			s.err = cmp.Or(refusals[string(s.topic())], s.err)
		} else if s.err != nil && s.err.Code == wire.NoJob {
			s.err = cmp.Or(refusals[jobSink.ownTopic()], s.err)
		}
	}
	return made
}
