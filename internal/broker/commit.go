package broker

import (
	"cmp"
	"slices"
)

// commitLoop is the committer. It writes whatever has gathered as one group, then applies and
// answers. Nothing waits on a timer: the next group gathers while this one is synced.
func (b *Broker) commitLoop() {
	defer close(b.cuts)
	p := &b.pipeline
	var ready []step
	b.mu.Lock()
	for b.failure == nil {
		if ready = p.takeReady(ready[:0]); len(ready) > 0 {
			b.applySteps(ready)
			continue
		}
		group, ok := b.journal.Take()
		if !ok {
			if b.refusal != nil {
				break
			}
			p.work.Wait()
			continue
		}
		b.mu.Unlock()
		err := b.withSpace(func() error { return b.journal.Write(group) })
		if err != nil {
			b.fail(err)
		}
		b.mu.Lock()
		if err == nil {
			p.synced, p.needsSeal = group.Serial, group.NeedsSeal()
			p.writes++
		}
	}
	unanswered, cause := p.steps, cmp.Or(b.failure, error(errNotLeader))
	p.steps = nil
	b.mu.Unlock()
	abandon(unanswered, cause)
}

func (p *pipeline) takeReady(ready []step) []step {
	n := 0
	for n < len(p.steps) && p.steps[n].serial <= p.synced && p.steps[n].index <= p.commit {
		n++
	}
	ready = append(ready, p.steps[:n]...)
	p.steps = slices.Delete(p.steps, 0, n)
	return ready
}

// applySteps is called with mu held, and lets go of it meanwhile.
func (b *Broker) applySteps(steps []step) {
	p := &b.pipeline
	p.applying = true
	b.mu.Unlock()
	var memoryBytes int64
	for i := range steps {
		if err := b.applyStep(&steps[i]); err != nil {
			b.fail(err)
			abandon(steps[i:], b.Err())
			steps = steps[:i]
			break
		}
		memoryBytes += steps[i].memoryBytes
	}
	b.applied.notify()
	for i := range steps {
		if s := &steps[i]; s.done != nil {
			s.done(s.outcomes, nil)
		}
	}
	clear(steps)
	b.mu.Lock()
	if p.applying = false; memoryBytes > 0 {
		p.memoryBytes -= memoryBytes
		p.room.Broadcast()
	}
}

func (b *Broker) applyStep(s *step) error {
	switch {
	case s.entry.File != nil:
		b.applied.term = s.entry.Term
		return b.apply(s.entry.Data, s.entry.Position)
	case s.volatile != nil:
		defer s.volatile.Release()
		return b.apply(s.volatile.B, 0)
	case s.closes != nil:
		b.cuts <- b.takeCut(s.closes, s.idle)
	}
	return nil
}

// abandon answers steps that will never be applied here.
func abandon(steps []step, cause error) {
	for _, s := range steps {
		if s.done != nil {
			s.done(nil, cause)
		}
	}
}
