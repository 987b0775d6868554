package broker

import (
	"slices"

	"github.com/sluicemq/sluice/internal/journal"
	"github.com/sluicemq/sluice/internal/wire"
)

// With Options.Replicated, these calls stand where consensus decides. The rest of the broker is the
// same code as on a single node, which leads from the start and commits whatever it has synced.

var errNotLeader = wire.Errorf(wire.NotLeader, "this node does not lead")

// LastIndex returns the index of the journal's last entry.
func (b *Broker) LastIndex() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.journal.LastIndex()
}

// Lead adds an empty entry of a new term, and returns its index. Sequencing starts once that entry
// is applied, since only then is it certain what came before. ready hears of it, and must not block.
func (b *Broker) Lead(term uint64, ready func(error)) (index uint64, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refusal != nil {
		return 0, b.refusal
	}
	b.overlay.leading = false
	b.setTerm(term)
	b.appendEntry()
	b.submit(step{done: func(_ []byte, err error) {
		b.mu.Lock()
		if err == nil && b.overlay.term != term {
			err = errNotLeader
		} else if err == nil {
			b.resetOverlay()
		}
		b.mu.Unlock()
		ready(err)
	}})
	return b.journal.LastIndex(), nil
}

// Commit says that a majority has synced the entries up to index.
func (b *Broker) Commit(index uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pipeline.commit = max(b.pipeline.commit, index)
	b.pipeline.work.Signal()
}

// StepDown stops sequencing, and discards the entries from index on, which a new leader does not
// have. Those who wait for them hear NOTLEADER.
func (b *Broker) StepDown(term, index uint64) error {
	b.mu.Lock()
	p := &b.pipeline
	if b.refusal != nil {
		defer b.mu.Unlock()
		return b.refusal
	}
	if index <= p.commit || index > b.journal.LastIndex()+1 {
		defer b.mu.Unlock()
		return wire.Errorf(wire.Invalid, "entry %d is committed or does not exist", index)
	}
	b.overlay.leading = false
	for _, t := range b.overlay.targets {
		if q := b.appliedQueue(t); q != nil {
			q.Suspend(errNotLeader)
		}
	}
	b.setTerm(term)
	b.makeRoomForNote()
	b.journal.Truncate(index)
	var discarded []step
	for i := range p.steps {
		if s := &p.steps[i]; s.index >= index && s.closes != nil {
			s.index, s.serial = index-1, b.journal.Serial() // its checkpoint relies on the truncation
		} else if s.index >= index {
			discarded = append(discarded, *s)
			p.memoryBytes -= s.memoryBytes
		}
	}
	p.steps = slices.DeleteFunc(p.steps, func(s step) bool { return s.index >= index })
	p.wakeAll()
	b.mu.Unlock()
	abandon(discarded, errNotLeader)
	return nil
}

func (b *Broker) setTerm(term uint64) {
	b.overlay.term = term
	b.makeRoomForNote()
	b.journal.SetHardState(journal.HardState{Term: term, Commit: b.pipeline.commit})
}
