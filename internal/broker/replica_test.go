package broker_test

import (
	"testing"

	"github.com/sluicemq/sluice/internal/broker"
	"github.com/sluicemq/sluice/internal/disk/simdisk"
	"github.com/sluicemq/sluice/internal/wire"
)

func (r *rig) lead(term uint64) {
	r.t.Helper()
	ready := make(chan error, 1)
	index, err := r.Lead(term, func(err error) { ready <- err })
	r.must(err)
	r.Commit(index)
	r.must(<-ready)
}

func (r *rig) committed(result <-chan answer) answer {
	r.Commit(r.LastIndex())
	return <-result
}

func TestDeposedLeaderDiscardsItsUncommittedSuffix(t *testing.T) {
	for name, suffixBatches := range map[string]int{"within a file": 1, "over several files": 5} {
		for _, ending := range []string{"close", "power cut"} {
			t.Run(name+"/"+ending, func(t *testing.T) {
				d := simdisk.New(1, 1<<30)
				r := start(t, broker.Options{Disk: d, Replicated: true})
				r.want(r.publish(push("t", "early")), "batch NOTLEADER")
				r.lead(1)
				p := r.publisher("client")
				r.want(r.committed(send(p, wire.Batch{Sequence: 1, Floor: 1}, push("t", "kept"))), "[1@0]")
				reader, committed, syncs := r.follow(wire.ReadOptions{Log: "t"}), r.LastIndex(), r.Stats().Syncs

				doomed := []<-chan answer{send(p, wire.Batch{Sequence: 2, Floor: 2}, push("t", "doomed"), push("other", "doomed"))}
				for range suffixBatches {
					doomed = append(doomed, send(r.publisher(""), wire.Batch{}, push("t", numbered(0, 100<<10))))
				}
				r.eventually("the suffix is on disk", func() bool { return r.Stats().Syncs > syncs })
				r.want(reader.drain(), "[kept]")
				r.wantCode(r.StepDown(2, committed), wire.Invalid)
				r.must(r.StepDown(2, committed+1))
				for _, result := range doomed {
					r.want(<-result, "batch NOTLEADER")
				}

				// The same indexes, offsets and sequences are used again.
				r.lead(3)
				resent := send(r.publisher("client"), wire.Batch{Sequence: 1, Floor: 1}, push("t", "kept"), push("t", "resent"))
				r.want(r.committed(resent), "[1@0 1@1]")
				r.want(reader.take(1), "[resent]")

				if ending == "power cut" {
					r.options.Disk = d.Reboot()
				}
				_ = r.Close()
				r.open()
				r.lead(4)
				r.want(r.read(wire.ReadOptions{Log: "t"}), "[kept resent]")
				_, err := r.LogInfo("other")
				r.wantCode(err, wire.NoLog)
			})
		}
	}
}
