package broker

import (
	"errors"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/queue"
	"github.com/sluicemq/sluice/internal/wire"
)

// errPurging says that a purge which is not yet applied takes the messages that were to move. Until
// then, another visit would find the same.
var errPurging = errors.New("the queue is being purged")

// calls is the queues that have asked for a visit.
type calls struct {
	mu     sync.Mutex
	queues []*queue.Queue
	woken  signal
}

func (c *calls) add(q *queue.Queue) {
	c.mu.Lock()
	c.queues = append(c.queues, q)
	c.mu.Unlock()
	c.woken.wake()
}

func (c *calls) take() (queues []*queue.Queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	queues, c.queues = c.queues, nil
	return queues
}

// tendLoop does for queues what no caller is there to do: it lets time pass, moves what is due or
// dead, and journals their changes. It gives each queue a bounded turn, and waits for no sync.
func (b *Broker) tendLoop() {
	var complained time.Time
	for {
		select {
		case <-b.calls.woken:
		case <-b.closing:
			return
		}
		for _, q := range b.calls.take() {
			err := q.Tend()
			_, moveErr := q.Move(func(m *queue.Moves) error { return b.journalMoves(q, m) })
			if q.HasChanges() {
				err = errors.Join(err, b.submitChange(maxClosed, func() error { return b.takeQueueChanges(q) }))
			}
			if errors.Is(moveErr, errPurging) {
				b.begin(func() error { return nil }, true, func(late error) { q.Visited(err != nil || late != nil) })
				continue
			}
			if code := wire.CodeOf(moveErr); code != wire.DiskFull && code != wire.Full { // the queue knows of those
				err = errors.Join(err, moveErr)
			}
			b.noteDamage(err)
			if code := wire.CodeOf(err); (code == wire.Damaged || code == wire.Limit) && time.Since(complained) > time.Minute {
				complained = time.Now()
				b.options.Logger.Error("a queue cannot move on", "queue", q.Name(), "error", err)
			}
			q.Visited(err != nil)
		}
	}
}

// submitChange is change for a caller that does not need to hear of its end.
func (b *Broker) submitChange(maxClosed int, decide func() error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.waitForRoom(maxClosed); err != nil {
		return err
	}
	defer b.submit(step{})
	return decide()
}

// targetOf returns q as the sequencer sees it, unless its deletion is sequenced. The caller holds mu.
func (b *Broker) targetOf(q *queue.Queue) (*target, error) {
	name := sinkName{queueKind, q.Name()}
	if t := b.overlay.targets[name]; t != nil && t.ID == q.ID() {
		return t, nil
	}
	return nil, name.missing()
}

// appliedQueue returns t's queue, unless its creation is not yet applied. The caller holds mu.
func (b *Broker) appliedQueue(t *target) *queue.Queue {
	q, _ := b.appliedSink(t).(*queue.Queue)
	return q
}

func (b *Broker) takeQueueChanges(q *queue.Queue) error {
	t, err := b.targetOf(q)
	if err == nil {
		q.TakeChanges(func(change []byte) { b.pipeline.entryFor(t).change(t.ID, change) })
	}
	return err
}

// moveOut journals the moves of the first count messages that are leaving q.
func (b *Broker) moveOut(q *queue.Queue, count int) error {
	for count > 0 {
		moved, err := q.Move(func(m *queue.Moves) error { return b.journalMoves(q, m) })
		if errors.Is(err, errPurging) {
			return nil
		} else if moved == 0 || err != nil {
			return err
		}
		count -= moved
	}
	return nil
}

// journalMoves makes one entry that stores messages in their new places and removes them from the old.
// It ignores the limits of those places: the messages were acknowledged, and must go somewhere.
func (b *Broker) journalMoves(q *queue.Queue, m *queue.Moves) error {
	return b.submitChange(maxClosedForPublish, func() error {
		source, err := b.targetOf(q)
		if err != nil {
			return err
		}
		if source.purges != m.Purges {
			return errPurging
		}
		var spans []span
		for first := 0; first < len(m.List); {
			move, end := &m.List[first], first+1
			for end < len(m.List) && m.List[end].Place == move.Place && len(m.Records(first, end+1)) <= limit.BlockBytes-runOverheadBytes {
				end++
			}
			t, err := b.destination(source, move.Place)
			if err != nil {
				return err
			}
			spans = append(spans, span{
				records: m.Records(first, end), count: end - first, targets: []*target{t},
				handling: handling{priority: uint8(move.Priority), deadLetters: move.DeadLetter},
			})
			first = end
		}
		if err := b.roomForDeadLetters(spans); err != nil {
			m.Postpone(err)
			return err
		}
		if !m.Commit() {
			return nil
		}
		now := b.now()
		for i := range spans {
			b.reserve(&spans[i], 1)
			b.record(&spans[i], now)
		}
		return b.takeQueueChanges(q)
	})
}

// roomForDeadLetters lets them go a little beyond where publishes are refused, since the space of their
// originals comes back. They are larger than those, so without a bound they could take all there is.
func (b *Broker) roomForDeadLetters(spans []span) error {
	var diskBytes, memoryBytes int64
	for i := range spans {
		if spans[i].deadLetters {
			onDisk, inMemory := spans[i].cost()
			diskBytes, memoryBytes = diskBytes+onDisk, memoryBytes+inMemory
		}
	}
	if memoryBytes > 0 && b.memoryUsed() > b.budgets.sinks.Limit()/4*5 && !b.fitsInMemory(memoryBytes) {
		return b.overlay.memoryFull
	}
	if diskBytes > 0 {
		if err := b.space.refuse(diskBytes - int64(b.options.JournalFileBytes)); err != nil {
			return err
		}
	}
	return nil
}

// destination finds or makes the queue that a message moves to, even if implicit creation is off.
func (b *Broker) destination(source *target, place queue.Place) (*target, error) {
	name := sinkName{queueKind, place.To}
	if b.overlay.targets[name] == nil {
		config, owner := wire.QueueConfig{Name: place.To}, (*Owner)(nil)
		if place.DeadLetter && source.hasOwnDeadLetters() && b.overlay.durableSources[place.To] == 0 {
			config.Memory, config.Temporary, owner = source.memory, source.Queue.Temporary, source.owner
		}
		if err := b.sequenceCreate(&definition{Queue: &config}, owner); err != nil {
			return nil, err
		}
	}
	return b.overlay.targets[name], nil
}

// restQueues journals exact marks before an orderly end. The caller holds mu.
func (b *Broker) restQueues() {
	for _, t := range b.overlay.targets {
		if q := b.appliedQueue(t); q != nil {
			q.Rest()
			_ = b.takeQueueChanges(q) // t is its target
		}
	}
	b.submit(step{})
}
