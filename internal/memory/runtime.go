package memory

import (
	"math"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// programBytes is about what the executable, and memory that is mapped for scans, add to the heap.
	programBytes = 24 << 20
	// leastGarbageBytes, or a quarter of what is live, may always gather between collections.
	leastGarbageBytes = 16 << 20
	limitEvery        = 100 * time.Millisecond
)

// LimitRuntime keeps Go's memory limit at what the journal's images leave of total, until stop is
// called. Without it garbage would double what the shares allow. The limit stays above what is live,
// where a fixed one would have the collector run all the time. GOMEMLIMIT turns this off.
func (s *Shares) LimitRuntime(total int64) (stop func()) {
	if debug.SetMemoryLimit(-1) != math.MaxInt64 {
		return func() {}
	}
	var running sync.WaitGroup
	stopped := make(chan struct{})
	running.Go(func() {
		defer debug.SetMemoryLimit(math.MaxInt64)
		ticks := time.NewTicker(limitEvery)
		defer ticks.Stop()
		var needs runtimeNeeds
		for set := int64(0); ; {
			// In whole MiB, because setting the limit stops the world.
			if wanted := max(total-programBytes-s.Images.Used(), needs.measure()) >> 20 << 20; wanted != set {
				set = wanted
				debug.SetMemoryLimit(set)
			}
			select {
			case <-ticks.C:
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		running.Wait()
	}
}

type runtimeNeeds struct{ samples []metrics.Sample }

// measure returns the lowest limit under which the collector has room to work.
func (n *runtimeNeeds) measure() int64 {
	if n.samples == nil {
		n.samples = []metrics.Sample{
			{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/objects:bytes"},
			{Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		}
	}
	metrics.Read(n.samples)
	value := func(i int) int64 { return int64(n.samples[i].Value.Uint64()) }
	live, overhead := value(0), value(1)-value(2)-value(3)-value(4)
	return overhead + live + max(live/4, leastGarbageBytes)
}
