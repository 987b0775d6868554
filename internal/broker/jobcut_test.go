package broker_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sluicemq/sluice/internal/broker"
	"github.com/sluicemq/sluice/internal/disk/simdisk"
	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

// jobModel is a job of string fields, folded the plain way.
type jobModel map[string]string

func (m jobModel) add(report jobModel) {
	text, had := m[wire.JobText]
	maps.Copy(m, report)
	if more, ok := report[wire.JobText]; ok {
		if fresh, reset := strings.CutPrefix(more, wire.JobResetLine); reset {
			text, more = "", fresh
		}
		text, had = text+more, true
	}
	if text = strings.TrimPrefix(text, wire.JobCutLine); len(text) > limit.JobTextBytes {
		for text = text[len(text)-limit.JobTextBytes:]; !utf8.RuneStart(text[0]); {
			text = text[1:]
		}
	}
	if had {
		m[wire.JobText] = text
	}
}

func decodeModel(object []byte) jobModel {
	var m jobModel
	_ = json.Unmarshal(object, &m) // a bad object has no fields, which fails the comparison
	return m
}

// jobWorld is what a client knows while the power keeps being cut. It has one batch on its way at a
// time, and resends it until it is answered.
type jobWorld struct {
	t        *testing.T
	random   *rand.Rand
	jobs     map[string]jobModel
	sequence uint64
	pending  []jobModel
	deleting string // a job whose deletion had no answer
	question uint64
}

func TestPowerCutsKeepJobsAsTheModelSays(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+uint64(max(*seeds/6, 1)); seed++ {
		w := &jobWorld{t: t, random: rand.New(rand.NewPCG(seed, 2)), jobs: map[string]jobModel{}, sequence: 1}
		d := simdisk.New(seed, 1<<30)
		for round := 0; round <= cutsPerSeed; round++ {
			if round < cutsPerSeed && w.random.IntN(4) > 0 { // the others end in a clean restart
				d.CutAfter(w.random.IntN([]int{12, 200, 900}[w.random.IntN(3)]))
			}
			b, err := broker.Open(broker.Options{Disk: d, JournalFileBytes: 128 << 10})
			if err == nil {
				err = w.work(b)
				_ = b.Close()
			}
			// Once the power is off, a read fails as if the file were damaged.
			if err != nil && !errors.Is(err, simdisk.ErrPowerCut) && !strings.Contains(err.Error(), simdisk.ErrPowerCut.Error()) {
				t.Fatalf("-seed %d, after %d cuts: %v", seed, round, err)
			}
			d = d.Reboot()
		}
	}
}

func (w *jobWorld) work(b *broker.Broker) error {
	p, err := b.NewPublisher("client")
	if err == nil {
		err = w.finishDeleting(b)
	}
	if err == nil {
		err = w.flush(p)
	}
	if err == nil {
		err = w.check(b)
	}
	if err != nil {
		return err
	}
	watcher := newReceiver(w.t)
	if watcher.Flow, err = b.WatchJob("0", watcher.wake); err != nil {
		return err
	}
	defer watcher.Close()
	for range 60 {
		if err := w.step(b, p); err != nil {
			return err
		}
	}
	return errors.Join(w.check(b), w.checkWatcher(watcher))
}

func (w *jobWorld) step(b *broker.Broker, p *broker.Publisher) error {
	switch w.random.IntN(30) {
	case 0:
		w.deleting = fmt.Sprint(w.random.IntN(8))
		return w.finishDeleting(b)
	case 1:
		id, err := b.NewQuestionID()
		if err == nil && id <= w.question {
			return fmt.Errorf("question id %d follows %d", id, w.question)
		}
		w.question = max(w.question, id)
		return err
	case 2, 3, 4:
		return b.MergeJobs()
	}
	for range 1 + w.random.IntN(8) {
		w.pending = append(w.pending, w.newReport())
	}
	return w.flush(p)
}

func (w *jobWorld) newReport() jobModel {
	size := []int{1, 10, 100, 1000}[w.random.IntN(4)]
	if w.random.IntN(100) == 0 {
		size = 40_000
	}
	value := strings.Repeat(fmt.Sprint("é€", w.random.IntN(10)), size)
	report := jobModel{wire.JobID: fmt.Sprint(w.random.IntN(1 + w.random.IntN(8)))}
	switch n := w.random.IntN(100); {
	case n == 0:
		report[wire.JobText] = wire.JobResetLine + value
	case n < 70:
		report[wire.JobText] = value
	default:
		report[fmt.Sprint("f", n)] = value
	}
	return report
}

func (w *jobWorld) flush(p *broker.Publisher) error {
	var records [][]byte
	for _, r := range w.pending {
		object, _ := json.Marshal(r)
		records = append(records, report(r[wire.JobID], string(object)))
	}
	a := <-send(p, wire.Batch{Sequence: w.sequence, Floor: w.sequence}, records...)
	if a.err != nil {
		return a.err
	}
	for i, r := range w.pending {
		if a.outcomes[i].Err != nil {
			return a.outcomes[i].Err
		}
		if w.jobs[r[wire.JobID]] == nil {
			w.jobs[r[wire.JobID]] = jobModel{}
		}
		w.jobs[r[wire.JobID]].add(r)
	}
	w.sequence, w.pending = w.sequence+uint64(len(w.pending)), nil
	return nil
}

func (w *jobWorld) finishDeleting(b *broker.Broker) error {
	if w.deleting == "" {
		return nil
	}
	if err := b.DeleteJob(w.deleting); err != nil && wire.CodeOf(err) != wire.NoJob {
		return err
	}
	delete(w.jobs, w.deleting)
	w.deleting = ""
	return nil
}

func (w *jobWorld) check(b *broker.Broker) error {
	if b.JobCount() != len(w.jobs) {
		return fmt.Errorf("there are %d jobs, want %d", b.JobCount(), len(w.jobs))
	}
	for id, want := range w.jobs {
		state, err := b.JobState(id)
		if err != nil {
			return err
		}
		got := jobModel{}
		if got.add(decodeModel(state.State)); !maps.Equal(got, want) {
			return fmt.Errorf("job %s is %.20q, want %.20q", id, got, want)
		}
	}
	return nil
}

// checkWatcher reads only now, so its first state has had to outlast merges and checkpoints.
func (w *jobWorld) checkWatcher(watcher *receiver) error {
	for more := true; more; {
		var err error
		if more, err = watcher.poll(); err != nil {
			return err
		}
	}
	got := jobModel{}
	for _, m := range watcher.waiting {
		if m.Flags&wire.Reset != 0 {
			clear(got)
		}
		got.add(decodeModel([]byte(m.payload)))
	}
	if !maps.Equal(got, w.jobs["0"]) {
		return fmt.Errorf("the watcher has %.20q, want %.20q", got, w.jobs["0"])
	}
	return nil
}
