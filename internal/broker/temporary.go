package broker

import (
	"github.com/sluicemq/sluice/internal/queue"
	"github.com/sluicemq/sluice/internal/wire"
)

// Owner is a connection, as the owner of temporary queues. It is safe for concurrent use.
type Owner struct {
	broker  *Broker
	targets map[*target]struct{} // covered by Broker.mu; nil once closed

	// These may be set before the first CreateQueue.
	User   string                       // only an owner with the same one can take a queue over
	Permit func(wire.QueueConfig) error // can refuse a CreateQueue
}

// NewOwner returns an owner, to be ended with Close.
func (b *Broker) NewOwner() *Owner { return &Owner{broker: b, targets: map[*target]struct{}{}} }

// CreateQueue is Broker.CreateQueue that can also make a temporary queue. A client that comes back
// before its old connection is seen to be gone takes its queue over by making it again.
func (o *Owner) CreateQueue(config wire.QueueConfig) error {
	if o.Permit != nil {
		if err := o.Permit(config); err != nil {
			return err
		}
	}
	if !config.Temporary {
		return o.broker.CreateQueue(config)
	}
	b := o.broker
	if err := b.create(&definition{Queue: &config}, o); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.overlay.targets[sinkName{queueKind, config.Name}]; t != nil && t.keptFrom(o) {
		return wire.Errorf(wire.Forbidden, "%v is another user's temporary queue", t.sinkName)
	}
	return nil
}

// keptFrom reports whether t belongs to a user other than o's. The caller holds mu.
func (t *target) keptFrom(o *Owner) bool { return t.owner != nil && t.owner.User != o.User }

// Close deletes the owner's queues. It does not wait for the disk.
func (o *Owner) Close() {
	b := o.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	// A deletion is too small to wait for room. One that is not journalled is made up for at the next start.
	if len(o.targets) > 0 && b.accepting() == nil {
		for t := range o.targets {
			if b.overlay.targets[t.sinkName] == t {
				b.sequenceDelete(t)
			}
		}
		b.submit(step{})
	}
	o.targets = nil
}

// own gives t to o, or to nobody if o is nil. The caller holds mu.
func (t *target) own(o *Owner) {
	if t.owner != nil {
		delete(t.owner.targets, t)
	}
	if t.owner = o; o != nil {
		o.targets[t] = struct{}{}
	}
}

// hasOwnDeadLetters reports whether t's dead-letter queue has the default name. Only then is it made
// as short-lived as t: one with another name may serve durable queues too.
func (t *target) hasOwnDeadLetters() bool { return t.Queue.DeadLetter == t.name+queue.DeadSuffix }

// adopt gives o a temporary queue, and the dead-letter queue that was made for it.
func (b *Broker) adopt(t *target, o *Owner) {
	if t.keptFrom(o) {
		return
	}
	if dead := b.overlay.targets[sinkName{queueKind, t.Queue.DeadLetter}]; dead != nil && dead.owner == t.owner && t.hasOwnDeadLetters() {
		dead.own(o)
	}
	t.own(o)
}

// deleteOwnerless ends the temporary queues of an earlier run or leader. The caller holds mu.
func (b *Broker) deleteOwnerless() {
	for _, t := range b.overlay.targets {
		if t.Queue != nil && t.Queue.Temporary {
			b.sequenceDelete(t)
		}
	}
	b.submit(step{})
}
