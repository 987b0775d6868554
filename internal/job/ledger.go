package job

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

// The kinds of change. Each is followed by uvarints and length-prefixed bytes, and one change may hold many.
const (
	changeRemove  = 1 // job
	changeTimeOut = 2 // job, question id, time
	changeAsk     = 3 // the highest question id that was given out
	changeSave    = 4 // nothing; it only brings the sink into the next checkpoint
)

// sweepBytes bounds the change that one sweep returns.
const sweepBytes = 32 << 10

// Claims turns the reports of a batch into claims. The zero value is empty.
type Claims struct {
	List   []Claim
	report Report
	slots  []slot
}

// Reset empties it, and lets go of what it borrowed.
func (cs *Claims) Reset() {
	if len(cs.List) > 0 || cs.report.Object != nil {
		clear(cs.List)
		*cs = Claims{List: cs.List[:0], slots: cs.slots[:0], report: Report{Members: emptied(cs.report.Members), kept: emptied(cs.report.kept)}}
	}
}

func emptied(members []Member) []Member {
	clear(members[:cap(members)])
	return members[:0]
}

// Add checks a report, and appends its claim to List. It borrows job. seed is the Board's.
func (cs *Claims) Add(job, payload []byte, seed uint64) error {
	if len(job) == 0 {
		return CheckID(job)
	}
	r := &cs.report
	if err := r.Parse(payload); err != nil {
		return err
	}
	if r.idValue != nil && !bytes.Equal(r.ID, job) {
		return wire.Errorf(wire.Invalid, "the report is for job %q, but its %s is %.250q", job, wire.JobID, r.ID)
	}
	var c Claim
	c, cs.slots = r.claim(job, seed, cs.slots)
	cs.List = append(cs.List, c)
	return nil
}

// Ledger is the tallies as they will be once all that is sequenced is applied. The sequencer's lock covers it.
type Ledger struct {
	jobs         map[string]*tally
	asking       map[string]*tally // those that may have open questions
	fields       int
	lastQuestion uint64

	since   int64 // when it was made
	oldest  int64 // no job was last updated before this
	sweptAt int64

	undoing bool
	undo    map[string]*tally // as they were; nil for a job that was not there
}

// Admit counts a report, or says which limit it would break.
func (l *Ledger) Admit(c *Claim, now int64) *wire.Error {
	t, known := l.jobs[string(c.job)]
	if !known {
		if len(l.jobs) >= limit.Jobs {
			return wire.Errorf(wire.Limit, "there are %d jobs, which is the limit; delete some, or let them expire sooner", limit.Jobs)
		}
		t = &tally{}
	}
	if t.ignores(c) {
		return nil
	}
	fields, size := t.growth(c)
	if err := l.refuse(t, c, fields, size); err != nil {
		return err
	}
	if l.undoing {
		l.remember(string(c.job))
	}
	if !known {
		l.jobs[string(c.job)], l.oldest = t, min(l.oldest, now)
	}
	if c.opens != 0 {
		l.asking[string(c.job)] = t
	}
	l.fields += fields
	t.add(c, now)
	return nil
}

func (l *Ledger) refuse(t *tally, c *Claim, fields, size int) *wire.Error {
	mostFields, mostBytes, ending := limit.JobFields, limit.JobBytes, c.traits&(cancels|endsRun) != 0
	if ending {
		mostFields, mostBytes = mostFields+limit.JobSpareFields, mostBytes+limit.JobSpareBytes
	}
	switch {
	case fields > 0 && len(t.slots)+fields > mostFields:
		return wire.Errorf(wire.Limit, "job %q would have %d fields; the limit is %d", c.job, len(t.slots)+fields, limit.JobFields)
	case size > 0 && int(t.bytes)+size > mostBytes:
		return wire.Errorf(wire.TooLarge, "the fields of job %q would be %d bytes; the limit is %d", c.job, int(t.bytes)+size, limit.JobBytes)
	case fields > 0 && l.fields+fields > limit.AllJobFields && (!ending || fields > limit.JobSpareFields):
		return wire.Errorf(wire.Limit, "all jobs together have %d fields, which is the limit; delete some jobs", limit.AllJobFields)
	case c.opens != 0 && len(t.questions) >= limit.JobQuestions:
		return wire.Errorf(wire.Limit, "job %q has %d open questions, which is the limit", c.job, limit.JobQuestions)
	}
	return nil
}

// Begin starts a batch. If it is atomic, Undo can take back what is admitted from here on.
func (l *Ledger) Begin(atomic bool) { l.undoing, l.undo = atomic, nil }

func (l *Ledger) remember(id string) {
	if _, done := l.undo[id]; done {
		return
	}
	if l.undo == nil {
		l.undo = map[string]*tally{}
	}
	if l.undo[id] = nil; l.jobs[id] != nil {
		l.undo[id] = l.jobs[id].clone()
	}
}

// Undo takes back the atomic batch.
func (l *Ledger) Undo() {
	for id, t := range l.undo {
		if l.forget(id); t != nil {
			l.put(id, t)
		}
	}
	l.undo = nil
}

func (l *Ledger) put(id string, t *tally) {
	l.jobs[id], l.fields, l.oldest = t, l.fields+len(t.slots), min(l.oldest, t.updated)
	if len(t.questions) > 0 {
		l.asking[id] = t
	}
}

func (l *Ledger) forget(id string) {
	l.fields -= len(l.jobs[id].slots)
	delete(l.jobs, id)
	delete(l.asking, id)
}

// Remove returns the change that deletes a job.
func (l *Ledger) Remove(id string) ([]byte, error) {
	if l.jobs[id] == nil {
		return nil, missing(id)
	}
	return l.appendRemove(nil, id), nil
}

func (l *Ledger) appendRemove(change []byte, id string) []byte {
	l.forget(id)
	return wire.AppendBytes(append(change, changeRemove), id)
}

func missing(id string) error { return wire.Errorf(wire.NoJob, "there is no job %q", id) }

// Ask returns a new question id, which may be used once the change is durable.
func (l *Ledger) Ask() (id uint64, change []byte) {
	l.lastQuestion++
	return l.lastQuestion, wire.AppendUints(nil, changeAsk, l.lastQuestion)
}

// Save returns the change after which a checkpoint saves what Board.Merge has done.
func Save() []byte { return []byte{changeSave} }

// CloseQuestions returns the change that times out the questions whose deadline is before until, or nil.
func (l *Ledger) CloseQuestions(until, now int64) (change []byte) {
	for id, t := range l.asking {
		for _, q := range slices.Clone(t.questions) {
			if q.deadline < until && t.close(q.id) {
				change = wire.AppendUints(wire.AppendBytes(append(change, changeTimeOut), id), q.id, uint64(now))
			}
		}
	}
	maps.DeleteFunc(l.asking, func(_ string, t *tally) bool { return len(t.questions) == 0 })
	return change
}

// Expire returns a change that removes jobs whose last report is older than expiry, or nil once there
// are none. Looking visits every job, so it is done a hundred times in an expiry, or once a minute.
func (l *Ledger) Expire(now int64, expiry time.Duration) (change []byte) {
	horizon := now - int64(expiry)
	if l.oldest >= horizon || now >= l.sweptAt && now-l.sweptAt < int64(min(expiry/100, time.Minute)) {
		return nil
	}
	oldest := int64(math.MaxInt64)
	for id, t := range l.jobs {
		if t.updated >= horizon || t.runsAt(now, l.since) || len(t.questions) > 0 {
			oldest = min(oldest, t.updated)
		} else if change = l.appendRemove(change, id); len(change) >= sweepBytes {
			return change
		}
	}
	l.oldest, l.sweptAt = oldest, now
	return change
}
