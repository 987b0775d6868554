package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	jobStoredBytes = 200 * megabyte
	// reportsPerTick spares the load a timer's interrupt for each datagram.
	reportsPerTick = 10
	// arrivalWait is how long a watcher may get nothing before what is missing counts as lost.
	arrivalWait = 5 * time.Second
	// floodBytes are more than a socket's buffer holds, even at twice what the broker asks for.
	floodBytes, floodReportBytes = 48 << 20, 60_000
)

// watchedJobs sends UDP reports at a fixed pace, to each job in turn. Every job has a WebSocket that
// watches it. Its figure is how many reports never reached their watcher.
type watchedJobs struct {
	jobs      int64
	perSecond int
	duration  time.Duration
}

func (watchedJobs) needsJobPorts()     {}
func (watchedJobs) storedBytes() int64 { return jobStoredBytes }

func (w watchedJobs) run(ctx context.Context, t *trial) (float64, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	ports, err := openJobPorts(ctx, t)
	if err != nil {
		return 0, err
	}
	jobs := min(w.jobs, scaled(t, w.jobs))
	plan := newSchedule(w.perSecond/reportsPerTick, scaled(t, w.duration))
	var received atomic.Int64
	receive := func(sequence int64) {
		if sequence%reportsPerTick == 0 {
			plan.complete(sequence / reportsPerTick)
		}
		received.Add(1)
	}
	for job := range jobs {
		if err := ports.watch(ctx, job, receive, fail); err != nil {
			return 0, fmt.Errorf("watcher %d: %w", job+1, cause(ctx, err))
		}
	}

	started, sent := time.Now(), plan.count()*reportsPerTick
	err = plan.follow(ctx, func(from, to int64) (err error) {
		for sequence := from * reportsPerTick; sequence < to*reportsPerTick && err == nil; sequence++ {
			err = ports.send(sequence%jobs, sequence)
		}
		return err
	})
	rate := float64(sent) / time.Since(started).Seconds()
	if err = cause(ctx, err); err != nil {
		return 0, err
	} else if t.scale >= 1 && rate < 0.98*float64(w.perSecond) { // a shorter run is too brief to tell
		return 0, fmt.Errorf("the load could send only %s", perSecond.format(rate))
	}
	kernel, dropped, err := ports.account(ctx, sent)
	if err != nil {
		return 0, err
	}
	awaitCount(ctx, &received, sent-kernel-dropped)
	lost := sent - received.Load()
	if t.remark = fmt.Sprintf("  sent %s; dropped by the kernel %d, by the broker %d", perSecond.format(rate), kernel, dropped); lost == 0 {
		t.remark += "; p99 " + seconds.format(plan.percentile(99).Seconds())
	}
	return float64(lost), cause(ctx, ports.checkDropsAreShown(ctx, sent, kernel))
}

// awaitCount also returns when the count has stopped growing.
func awaitCount(ctx context.Context, count *atomic.Int64, want int64) {
	for seen, at := int64(0), time.Now(); seen < want && ctx.Err() == nil && time.Since(at) < arrivalWait; time.Sleep(pollInterval) {
		if now := count.Load(); now > seen {
			seen, at = now, time.Now()
		}
	}
}

// account waits until the broker's figures explain what became of every datagram.
func (p *jobPorts) account(ctx context.Context, sent int64) (kernel, dropped int64, err error) {
	for deadline := time.Now().Add(readyTimeout); ; time.Sleep(10 * pollInterval) {
		stored, kernel, dropped, err := p.figures(ctx)
		if known := stored + kernel + dropped; err != nil || known == sent {
			return kernel, dropped, cause(ctx, err)
		} else if known > sent || time.Now().After(deadline) {
			return 0, 0, fmt.Errorf("%d datagrams were sent, and the broker's figures account for %d", sent, known)
		}
	}
}

// checkDropsAreShown overfills the socket's buffer of a frozen broker.
func (p *jobPorts) checkDropsAreShown(ctx context.Context, sent, kernelBefore int64) error {
	thaw, err := freeze(p.trial.broker.pid())
	if err != nil {
		return err
	}
	report := fmt.Appendf(nil, `{"_uuid":"flood"%*s}`, floodReportBytes, "")
	for end := sent + floodBytes/floodReportBytes; sent < end && err == nil; sent++ {
		_, err = p.udp.Write(report)
	}
	if err = errors.Join(err, thaw()); err != nil {
		return err
	}
	kernel, _, err := p.account(ctx, sent)
	if err == nil && kernel == kernelBefore {
		return fmt.Errorf("the broker shows no drops after %s came while it was frozen", humanize.IBytes(floodBytes))
	}
	return err
}

// jobLatency sends one job's UDP reports at a fixed pace. Its figure is the median time from when a
// report was due until a WebSocket has it.
type jobLatency struct {
	perSecond int
	duration  time.Duration
}

func (jobLatency) needsJobPorts()     {}
func (jobLatency) storedBytes() int64 { return jobStoredBytes }

func (w jobLatency) run(ctx context.Context, t *trial) (float64, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	ports, err := openJobPorts(ctx, t)
	if err != nil {
		return 0, err
	}
	plan := newSchedule(w.perSecond, scaled(t, w.duration))
	var received atomic.Int64
	err = ports.watch(ctx, 0, func(sequence int64) {
		plan.complete(sequence)
		received.Add(1)
	}, fail)
	if err == nil {
		err = plan.follow(ctx, func(from, to int64) (err error) {
			for sequence := from; sequence < to && err == nil; sequence++ {
				err = ports.send(0, sequence)
			}
			return err
		})
	}
	if err != nil {
		return 0, cause(ctx, err)
	}
	if awaitCount(ctx, &received, plan.count()); received.Load() < plan.count() {
		return 0, cause(ctx, fmt.Errorf("the watcher has %d of %d reports", received.Load(), plan.count()))
	}
	return plan.percentile(50).Seconds(), nil
}

// webLatencyWithSync is jobLatency for a peer that stores nothing: its median from TCP to WebSocket,
// plus the median of the quickest synced write that the disk has.
type webLatencyWithSync jobLatency

func (webLatencyWithSync) needsWebSocket()    {}
func (webLatencyWithSync) storedBytes() int64 { return 0 }

func (w webLatencyWithSync) run(ctx context.Context, t *trial) (float64, error) {
	latency, err := liveLatency{perSecond: w.perSecond, percentile: 50, duration: w.duration, overWebSocket: true}.run(ctx, t)
	if err != nil {
		return 0, err
	}
	sync, err := medianSync(ctx, t.site.dir, newSchedule(w.perSecond, scaled(t, w.duration/2)))
	t.remark = fmt.Sprintf("  %s and a sync of %s", seconds.format(latency), seconds.format(sync.Seconds()))
	return latency + sync.Seconds(), err
}

// medianSync writes over one block after another, as a journal does, and times each write by itself.
func medianSync(ctx context.Context, dir string, plan *schedule) (time.Duration, error) {
	file, err := os.Create(filepath.Join(dir, "sync"))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	// Block by block, or the page cache would later write large runs of pages back for each one.
	for block := int64(0); block < plan.count() && err == nil; block++ {
		_, err = file.Write(make([]byte, blockBytes))
	}
	if err = errors.Join(err, file.Sync()); err != nil {
		return 0, err
	}
	var times []time.Duration
	err = plan.follow(ctx, func(block, _ int64) error {
		started := time.Now()
		_, err := file.WriteAt(noise[:blockBytes], block*blockBytes)
		err = errors.Join(err, syncData(file))
		times = append(times, time.Since(started))
		return err
	})
	if err != nil {
		return 0, err
	}
	return percentile(times, 50), nil
}
