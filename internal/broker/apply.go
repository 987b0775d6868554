package broker

import (
	"errors"
	"slices"

	"github.com/sluicemq/sluice/internal/dedupe"
	"github.com/sluicemq/sluice/internal/journal"
	"github.com/sluicemq/sluice/internal/sink"
	"github.com/sluicemq/sluice/internal/wire"
)

// applied is the result of all committed entries. Only the committer touches it, and checkpoints
// hold nothing else.
type applied struct {
	index, term uint64
	time        int64
	lastID      uint64
	sinks       map[uint64]*held
	producers   map[string]*dedupe.Producer
	receipts    dedupe.Ledger

	following bool   // another node sequences
	followed  load   // of its entries, which only applying shows
	members   []byte // if they changed since the last cut

	touched        []*held // since the last notify
	dirty          []*held // since the last cut
	dirtyProducers map[string]struct{}
	deleted        []*held // and perhaps not yet checkpointed; see takeCut
}

// held is a sink and what the committer knows about it.
type held struct {
	sink.Sink
	definition                *definition
	name                      sinkName
	memory                    bool
	touched, dirty, redefined bool
	deletedIn                 uint64 // the generation of the cut that removes it, once taken
}

func (a *applied) init() {
	a.sinks, a.producers, a.dirtyProducers = map[uint64]*held{}, map[string]*dedupe.Producer{}, map[string]struct{}{}
}

func (a *applied) touch(s *held) {
	if !s.touched {
		s.touched, a.touched = true, append(a.touched, s)
	}
	if !s.dirty {
		s.dirty, a.dirty = true, append(a.dirty, s)
	}
}

func (a *applied) notify() {
	for _, s := range a.touched {
		s.touched = false
		s.Notify()
	}
	clear(a.touched)
	a.touched = a.touched[:0]
}

var errBadEntry = errors.New("a journal entry passes its checksum but cannot be applied; a newer Sluice may have written it")

func (b *Broker) applyEntry(e *journal.Entry) error {
	a := &b.applied
	if a.index, a.term = e.Index, e.Term; e.Kind == journal.Membership {
		a.members = slices.Clone(e.Data)
	} else if len(e.Data) > 0 { // a term starts with an empty one
		return b.apply(e.Data, e.Position)
	}
	return nil
}

// apply obeys one entry, whether it is new or replayed. position is its place in the journal file,
// or 0 if it is volatile.
func (b *Broker) apply(data []byte, position int) error {
	a := &b.applied
	operations, runs, ok := splitEntry(data)
	for d := wire.NewDecoder(operations); ok && d.More(); ok = ok && !d.Failed() {
		switch op := d.Byte(); op {
		case opAppend, opDeadLetters:
			run := sink.Run{DeadLetters: op == opDeadLetters}
			if run.Run, ok = wire.ParseRun(runs); !ok {
				break
			}
			if position > 0 {
				run.Position = position + len(data) - len(runs)
			}
			run.Bytes, runs, a.time = runs[:run.Size()], runs[run.Size():], run.Time
			for id := d.Uint(); id != 0 && ok; id = d.Uint() {
				if s := a.find(id, &ok); ok {
					if s.Append(run); a.following {
						a.followed.add(load{1, int64(len(run.Bytes))})
					}
				}
			}
		case opDefine:
			definition, err := decodeDefinition(d.Bytes())
			if err == nil {
				err = b.applyDefinition(definition, nil)
			}
			if err != nil {
				return err
			}
			a.sinks[definition.ID].redefined = true
			a.follow(a.sinks[definition.ID])
		case opDelete:
			if s := a.find(d.Uint(), &ok); ok {
				b.applyDelete(s)
			}
		case opChange:
			if s := a.find(d.Uint(), &ok); ok {
				s.Change(d.Bytes())
			}
		case opAnswer:
			name := d.Bytes()
			a.producer(name).Add(dedupe.ReadAnswer(&d))
		case opForget:
			name := string(d.Bytes())
			delete(a.producers, name)
			a.dirtyProducers[name] = struct{}{}
		case opReceipt:
			receipt := dedupe.ReadReceipt(&d)
			if a.receipts.Add(receipt); a.following {
				b.uptimeBase.Add(receipt.Time - b.uptime()) // ids age by the leader's uptime
			}
		default:
			ok = false
		}
	}
	if !ok {
		return errBadEntry
	}
	return nil
}

// find returns a sink that is about to change, or clears ok.
func (a *applied) find(id uint64, ok *bool) *held {
	s := a.sinks[id]
	if *ok = s != nil; *ok {
		a.touch(s)
	}
	return s
}

func (a *applied) producer(name []byte) *dedupe.Producer {
	p := a.producers[string(name)]
	if p == nil {
		p = &dedupe.Producer{}
		a.producers[string(name)] = p
	}
	if _, dirty := a.dirtyProducers[string(name)]; !dirty {
		a.dirtyProducers[string(name)] = struct{}{}
	}
	return p
}
