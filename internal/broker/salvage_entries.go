package broker

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"

	"github.com/sluicemq/sluice/internal/dedupe"
	"github.com/sluicemq/sluice/internal/journal"
	"github.com/sluicemq/sluice/internal/segment"
	"github.com/sluicemq/sluice/internal/sink"
	"github.com/sluicemq/sluice/internal/wire"
)

// salvagedEntry is an entry taken apart, since a salvage must look ahead and obey only some of it.
type salvagedEntry struct {
	journal.Step
	gap        *journal.Gap
	operations []operation
	outcomes   []byte // of the batch that it stores, if its producer has a name
}

type operation struct {
	kind       byte
	sinks      []uint64
	run        sink.Run
	definition *definition
	// bytes is a sink's change. For an operation that concerns no sink, it is an entry of only that.
	bytes []byte
}

func parseEntries(steps []journal.Step) (entries []salvagedEntry) {
	for _, step := range steps {
		e := salvagedEntry{Step: step, gap: step.Gap}
		if step.Kind == journal.Changes && len(step.Data) > 0 && !e.parse() && step.Unsure {
			e = salvagedEntry{gap: &journal.Gap{Entries: 1, Bytes: len(step.Data)}}
		}
		entries = append(entries, e)
	}
	return entries
}

// replayAdopted implements segment.Replay, for the messages of a log whose offsets an answer gives.
func (s *Salvage) replayAdopted(generation, id uint64) (runs []segment.PlacedRun, err error) {
	o := journal.Options{Disk: earlyNames{s.disk}, Generation: generation}
	found, err := journal.Salvage(o, map[uint64]string{generation: segment.AdoptedName(generation)})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	entries := parseEntries(found.Steps)
	next, known := anchors(entries)[id]
	for i, e := range entries {
		if e.gap != nil {
			next, known = anchors(entries[i+1:])[id]
		}
		for _, op := range e.operations {
			if op.run.Count == 0 || !slices.Contains(op.sinks, id) {
				continue
			}
			if known && !e.Unsure {
				runs = append(runs, segment.PlacedRun{First: next, Bytes: op.run.Bytes})
			}
			next += uint64(op.run.Count)
		}
	}
	return runs, nil
}

// parse leaves no operations if the entry is malformed.
func (e *salvagedEntry) parse() bool {
	encoded, runs, ok := splitEntry(e.Data)
	var operations []operation
	for d := wire.NewDecoder(encoded); ok && d.More(); ok = ok && !d.Failed() {
		start := d.Rest()
		op := operation{kind: d.Byte()}
		switch op.kind {
		case opAppend, opDeadLetters:
			if op.run.Run, ok = wire.ParseRun(runs); ok && e.Unsure {
				ok = wholeRecords(op.run.Run)
			}
			op.run.DeadLetters, op.run.Bytes, runs = op.kind == opDeadLetters, runs[:min(op.run.Size(), len(runs))], runs[min(op.run.Size(), len(runs)):]
			for id := d.Uint(); id != 0; id = d.Uint() {
				op.sinks = append(op.sinks, id)
			}
		case opDefine:
			if op.definition, _ = decodeDefinition(d.Bytes()); op.definition == nil {
				return false
			}
			op.sinks = []uint64{op.definition.ID}
		case opDelete:
			op.sinks = []uint64{d.Uint()}
		case opChange:
			op.sinks, op.bytes = []uint64{d.Uint()}, d.Bytes()
		case opAnswer:
			d.Bytes()
			e.outcomes = dedupe.ReadAnswer(&d).Outcomes
		case opForget:
			d.Bytes()
		case opReceipt:
			dedupe.ReadReceipt(&d)
		default:
			return false
		}
		if own := start[:len(start)-len(d.Rest())]; op.sinks == nil {
			op.bytes = append(binary.LittleEndian.AppendUint32(nil, uint32(len(own))), own...)
		}
		operations = append(operations, op)
	}
	if ok {
		e.operations = operations
	}
	return ok
}

func wholeRecords(run wire.Run) bool {
	return run.Count > 0 && wire.SkipRecords(run.Records, run.Count) == len(run.Records)
}

// offsets returns, for each of the entry's runs in turn, the offset that its publisher was told: that
// in the run's first sink, or wire.NoOffsetGiven. It returns none unless the outcomes fit the runs exactly.
func (e *salvagedEntry) offsets() (offsets []int64) {
	var o wire.Outcome
	rest := e.outcomes
	advance := func() bool {
		for o.Count == 0 && len(rest) > 0 {
			size := o.Parse(rest)
			if rest = rest[size:]; size == 0 {
				o, rest = wire.Outcome{}, nil
			} else if o.Stored == 0 {
				o.Count = 0
			}
		}
		return o.Count > 0
	}
	for _, op := range e.operations {
		if op.run.Count == 0 {
			continue
		}
		if !advance() || o.Count < op.run.Count || o.Stored != len(op.sinks) {
			return nil
		}
		offsets, o = append(offsets, o.Offset), o.Slice(op.run.Count, o.Count-op.run.Count)
	}
	if advance() {
		return nil
	}
	return offsets
}

// anchors returns what the next offset of some logs must have been before entries, up to the first gap.
func anchors(entries []salvagedEntry) map[uint64]uint64 {
	found, appended := map[uint64]uint64{}, map[uint64]uint64{}
	for i := 0; i < len(entries) && entries[i].gap == nil; i++ {
		offsets := entries[i].offsets()
		for _, op := range entries[i].operations {
			if op.run.Count == 0 {
				continue
			}
			if len(offsets) > 0 {
				if first := op.sinks[0]; offsets[0] >= int64(appended[first]) {
					found[first] = uint64(offsets[0]) - appended[first]
				}
				offsets = offsets[1:]
			}
			for _, id := range op.sinks {
				appended[id] += uint64(op.run.Count)
			}
		}
	}
	return found
}
