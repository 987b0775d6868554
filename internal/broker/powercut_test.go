package broker_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/broker"
	"github.com/sluicemq/sluice/internal/disk/simdisk"
	"github.com/sluicemq/sluice/internal/wire"
)

var (
	seeds     = flag.Int("seeds", 25, "how many seeds each simulation tries")
	firstSeed = flag.Uint64("seed", 1, "the first seed")
)

const cutsPerSeed = 8

// logWorld is what a client knows while the power keeps being cut: what it sent, and what it was told.
// The seed fixes the work and the faults; the interleaving of the broker's goroutines varies.
type logWorld struct {
	t      *testing.T
	random *rand.Rand
	disk   *simdisk.Disk

	sent       []sentBatch
	answered   int // of sent
	sequence   uint64
	logs       map[string][]string // every payload that was sent to each log, in order
	acked      map[string]int      // how many of those were acknowledged
	purged     map[string]int64    // acknowledged purges
	mayBeGone  map[string]int64    // all purges
	positions  map[string][2]int64 // the lowest and highest that the log's position can be
	definedAll bool
}

type sentBatch struct {
	wire.Batch
	records [][]byte
	logs    []string
	offsets []int
}

func TestPowerCutsLoseNothingAcknowledged(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+uint64(*seeds); seed++ {
		if err := cutPowerRepeatedly(t, seed, false); err != nil {
			t.Fatalf("-seed %d: %v", seed, err)
		}
	}
}

func TestPowerCutsCatchMissingSyncs(t *testing.T) {
	for seed := range uint64(5) {
		if cutPowerRepeatedly(t, seed, true) != nil {
			return
		}
	}
	t.Fatal("a disk that ignores syncs passed the check")
}

func cutPowerRepeatedly(t *testing.T, seed uint64, skipSyncs bool) error {
	w := &logWorld{
		t: t, random: rand.New(rand.NewPCG(seed, 1)), disk: simdisk.New(seed, 1<<30), sequence: 1,
		logs: map[string][]string{}, acked: map[string]int{}, purged: map[string]int64{}, mayBeGone: map[string]int64{},
		positions: map[string][2]int64{},
	}
	for round := 0; round <= cutsPerSeed; round++ {
		last := round == cutsPerSeed
		if !last {
			w.disk.CutAfter(w.random.IntN([]int{12, 60, 400}[w.random.IntN(3)])) // some cuts fall within recovery
		}
		b, err := broker.Open(broker.Options{Disk: w.disk, JournalFileBytes: 128 << 10})
		if err == nil {
			if skipSyncs {
				w.disk.SkipSyncs()
			}
			if err = w.check(b); err == nil {
				err = w.work(b, last)
			}
			if err == nil && last {
				err = w.check(b)
			}
			_ = b.Close()
		} else if errors.Is(err, simdisk.ErrPowerCut) {
			err = nil
		}
		if err != nil {
			return fmt.Errorf("after %d cuts: %w", round, err)
		}
		w.disk = w.disk.Reboot()
	}
	return nil
}

// work resends what is unanswered, as a client does, and goes on until the power is cut.
func (w *logWorld) work(b *broker.Broker, finish bool) error {
	publisher, err := b.NewPublisher("client")
	if err == nil && !w.definedAll {
		err = b.CreateLog(wire.LogConfig{Name: "all", Patterns: []string{"small/>"}})
		w.definedAll = err == nil
	}
	if err != nil {
		return unlessFailed(err)
	}
	var answers []<-chan answer
	for range 150 {
		for next := w.answered + len(answers); len(answers) < 1+w.random.IntN(4); next++ {
			if next == len(w.sent) {
				if finish {
					break
				}
				w.sent = append(w.sent, w.newBatch())
			}
			batch := w.sent[next]
			batch.Floor = w.sent[w.answered].Sequence
			answers = append(answers, send(publisher, batch.Batch, batch.records...))
		}
		if len(answers) == 0 {
			break
		}
		a := <-answers[0]
		if answers = answers[1:]; a.err != nil {
			return unlessFailed(a.err)
		}
		if err := w.acknowledge(a); err != nil {
			return err
		}
		if w.random.IntN(12) == 0 {
			if err := w.manage(b); err != nil {
				return unlessFailed(err)
			}
		}
	}
	return nil
}

func unlessFailed(err error) error {
	if wire.CodeOf(err) == wire.Failed {
		return nil
	}
	return err
}

// newBatch is bulk for one log, which gets journal files adopted, or a mix over many, which goes
// through shared files into own ones.
func (w *logWorld) newBatch() sentBatch {
	batch := sentBatch{Batch: wire.Batch{Sequence: w.sequence}}
	bulk := len(w.sent)/20%3 == 1
	count, size := 1+w.random.IntN(12), []int{0, 20, 300, 3000}[w.random.IntN(4)]
	if bulk {
		count, size = 40, 700
	} else if w.random.IntN(60) == 0 {
		count, size = 1, 200<<10 // more than a journal file
	}
	if w.random.IntN(4) == 0 {
		batch.Flags = wire.Atomic
	}
	for range count {
		log := fmt.Sprint("small/", w.random.IntN(6))
		if bulk {
			log = "bulk"
		}
		payload := fmt.Sprint(w.sequence, strings.Repeat(string(rune('a'+w.sequence%26)), size))
		batch.records, batch.logs = append(batch.records, push(log, payload)), append(batch.logs, log)
		batch.offsets, w.logs[log] = append(batch.offsets, len(w.logs[log])), append(w.logs[log], payload)
		if !bulk {
			w.logs["all"] = append(w.logs["all"], payload)
		}
		w.sequence++
	}
	return batch
}

func (w *logWorld) acknowledge(a answer) error {
	batch := w.sent[w.answered]
	if len(a.outcomes) != len(batch.records) {
		return fmt.Errorf("%d outcomes for %d messages", len(a.outcomes), len(batch.records))
	}
	for i, o := range a.outcomes {
		if o.Err != nil || o.Offset != int64(batch.offsets[i]) {
			return fmt.Errorf("message %d got %+v, want offset %d", batch.Sequence+uint64(i), o, batch.offsets[i])
		}
		if w.acked[batch.logs[i]]++; batch.logs[i] != "bulk" {
			w.acked["all"]++
		}
	}
	w.answered++
	return nil
}

func (w *logWorld) manage(b *broker.Broker) error {
	log := []string{"bulk", "all", "small/0", "small/1"}[w.random.IntN(4)]
	if w.acked[log] == 0 {
		return nil
	}
	if offset := int64(w.acked[log]); w.random.IntN(2) == 0 {
		w.positions[log] = [2]int64{w.positions[log][0], offset}
		err := b.SavePosition(log, "reader", offset)
		if err == nil {
			w.positions[log] = [2]int64{offset, offset}
		}
		return err
	}
	before := w.random.Int64N(int64(w.acked[log]) + 1)
	w.mayBeGone[log] = max(w.mayBeGone[log], before)
	err := b.PurgeLog(log, before)
	if err == nil {
		w.purged[log] = max(w.purged[log], before)
	}
	return err
}

// check finds every acknowledged message, and nothing but what was sent, once and in order.
func (w *logWorld) check(b *broker.Broker) error {
	stored := int64(0)
	for log, sent := range w.logs {
		info, err := b.LogInfo(log)
		if wire.CodeOf(err) == wire.NoLog && w.acked[log] == 0 {
			continue
		} else if err != nil {
			return err
		}
		position := info.Positions["reader"]
		if info.Next < int64(w.acked[log]) || info.Next > int64(len(sent)) || info.First < w.purged[log] || info.First > w.mayBeGone[log] ||
			position < w.positions[log][0] || position > w.positions[log][1] {
			return fmt.Errorf("%+v, but %d of %d were acknowledged, %d purged, and the position is within %v", info, w.acked[log], len(sent), w.purged[log], w.positions[log])
		}
		messages, err := readLog(w.t, b, wire.ReadOptions{Log: log})
		if err != nil || int64(len(messages)) != info.Next-info.First {
			return errors.Join(fmt.Errorf("read %d messages of %+v", len(messages), info), err)
		}
		for i, m := range messages {
			if offset := int(info.First) + i; m.First != uint64(offset) || m.payload != sent[offset] {
				return fmt.Errorf("offset %d of %s is %.20q at %d, want %.20q", offset, log, m.payload, m.First, sent[offset])
			}
		}
		if log != "all" {
			stored += info.Next
		}
	}
	for _, batch := range w.sent {
		if start := int64(batch.Sequence - 1); stored > start && stored < start+int64(len(batch.records)) {
			return fmt.Errorf("the batch from %d is stored in part", batch.Sequence)
		}
	}
	return nil
}
