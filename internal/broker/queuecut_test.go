package broker_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/internal/broker"
	"github.com/sluicemq/sluice/internal/disk/simdisk"
	"github.com/sluicemq/sluice/internal/wire"
)

// fate is what a client knows of one message while the power keeps being cut.
type fate struct {
	acknowledged, delivered bool
	verdicts                map[wire.Verdict]bool // sent, and whether confirmed
	failures                int                   // confirmed
}

// TestPowerCutsLoseNoQueuedMessage cuts the power amid publishes, deliveries, settlements and moves.
func TestPowerCutsLoseNoQueuedMessage(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+uint64(*seeds); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, d, fates := rand.New(rand.NewPCG(seed, 3)), simdisk.New(seed, 1<<30), map[string]*fate{}
			r := start(t, broker.Options{Disk: d, JournalFileBytes: 64 << 10})
			r.must(r.CreateQueue(wire.QueueConfig{Name: "q", MaxAttempts: wire.NoAttemptLimit}))
			r.must(r.CreateQueue(wire.QueueConfig{Name: "q.dead"}))
			for range cutsPerSeed {
				c := r.bindWith(wire.BindOptions{Queue: "q", Prefetch: 60, CutThrough: seed%2 == 0})
				d.CutAfter(random.IntN(250))
				for r.Err() == nil {
					workUntilCut(c, random, fates)
				}
				_ = r.Close()
				d = d.Reboot()
				r.options.Disk = d
				r.open()
				checkFates(r, fates)
			}
		})
	}
}

func workUntilCut(c *consumer, random *rand.Rand, fates map[string]*fate) {
	var records [][]byte
	var published []*fate
	for range 1 + random.IntN(25) {
		payload := numbered(len(fates), pick(random, 6, 6, 2000))
		fates[payload] = &fate{verdicts: map[wire.Verdict]bool{}}
		records, published = append(records, to("q", payload)), append(published, fates[payload])
	}
	result := send(c.r.publisher(""), wire.Batch{}, records...)
	got := c.drain()
	random.Shuffle(len(got), func(i, j int) { got[i], got[j] = got[j], got[i] })
	var settlements []wire.Settlement
	for _, m := range got {
		f := fates[m.payload]
		if f.verdicts[wire.Done] || f.verdicts[wire.Reject] || f.delivered && m.Flags&wire.Redelivered == 0 || m.Attempt <= f.failures {
			c.t.Fatalf("%.9s came as %+v after %+v", m.payload, m.Delivery, f)
		}
		verdict := pick(random, wire.Done, wire.Done, wire.Done, wire.Retry, wire.Reject)
		f.delivered, f.verdicts[verdict] = true, false
		settlements = append(settlements, wire.Settlement{Holder: c.Holder(), Tag: m.Tag, Count: 1, Verdict: verdict})
	}
	if _, err := settle(c.r.Broker, "q", settlements...); err == nil {
		for i, m := range got {
			if fates[m.payload].verdicts[settlements[i].Verdict] = true; settlements[i].Verdict == wire.Retry {
				fates[m.payload].failures = m.Attempt
			}
		}
	}
	if a := <-result; a.err == nil {
		for _, f := range published {
			f.acknowledged = true
		}
	}
}

func checkFates(r *rig, fates map[string]*fate) {
	places := map[string][]string{}
	for _, queue := range []string{"q", "q.dead"} {
		for _, m := range r.browse(queue) {
			if places[m.payload] = append(places[m.payload], queue); fates[m.payload] == nil {
				r.t.Fatalf("%s holds %.9q, which was never sent", queue, m.payload)
			}
		}
	}
	for payload, f := range fates {
		done, maybeDone := f.verdicts[wire.Done]
		rejected, maybeRejected := f.verdicts[wire.Reject]
		var allowed []string
		if !done && !rejected {
			allowed = append(allowed, "[q]")
		}
		if maybeRejected && !done {
			allowed = append(allowed, "[q.dead]")
		}
		if (maybeDone || !f.acknowledged) && !rejected {
			allowed = append(allowed, "[]")
		}
		if place := fmt.Sprint(places[payload]); !slices.Contains(allowed, place) {
			r.t.Fatalf("%.9s is in %s after %+v", payload, place, f)
		}
	}
}
