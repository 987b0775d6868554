package main

import (
	"context"
	"slices"
	"time"
)

const (
	kibibyte = 1 << 10
	megabyte = 1_000_000
	gigabyte = 1_000_000_000

	smallMessageBytes = 128
	maxMessageBytes   = 64 * kibibyte

	sustainedBytes = 3 * gigabyte    // enough for checkpoints to count
	peerDuration   = 3 * time.Second // peers would take minutes for as much

	maxLoadedBytes = 512 * megabyte
	maxIdleBytes   = 30 * megabyte
)

// A workload drives one broker, checks what came of it and returns one figure.
// Workloads are comparable values: rows with equal workloads share their runs.
type workload interface {
	run(context.Context, *trial) (float64, error)
	// storedBytes is the most payload that a run stores at scale 1. Zero needs no storage.
	storedBytes() int64
}

// A row is one line of the report.
type row struct {
	name, title string
	unit        unit
	workload    workload
	peers       []string
	forPeers    workload // if the peers do a shorter version of the work
	minRatio    float64  // a target: how many times better than the best peer
	maxValue    float64  // a target for Sluice's own figure
}

// workloadFor returns nil if the system has no part in the row.
func (r row) workloadFor(system string) workload {
	switch {
	case system == sluiceName:
		return r.workload
	case !slices.Contains(r.peers, system):
		return nil
	case r.forPeers != nil:
		return r.forPeers
	}
	return r.workload
}

func allRows() []row {
	fastest := []string{natsName, redisName}
	synced := []string{natsSyncName, redisName}
	everyPeer := []string{natsName, natsSyncName, redisName}

	live := func(name, title string, size, subscribers int, minRatio float64) row {
		return row{name: name, title: title, unit: perSecond, peers: fastest, minRatio: minRatio,
			workload: liveThroughput{size: size, subscribers: subscribers, duration: 2 * time.Second}}
	}
	durable := func(name, title string, size int, l layout, peers []string, minRatio float64) row {
		duration := peerDuration
		if l.logs > 1 {
			duration *= 2 // JetStream is slow to get going with many streams
		}
		return row{name: name, title: title, unit: perSecond, peers: peers, minRatio: minRatio,
			workload: streaming{size: size, layout: l, bytes: sustainedBytes},
			forPeers: streaming{size: size, layout: l, bytes: sustainedBytes, maxDuration: duration}}
	}
	restart := func(name, title string, bytes int64) row {
		return row{name: name, title: title, unit: seconds, peers: []string{natsName}, minRatio: 3,
			workload: crashRecovery{bytes: bytes, kills: 3},
			// The peer's 0.6 GB is its size on disk, so less of it is payload.
			forPeers: crashRecovery{bytes: 600 * megabyte * smallMessageBytes / (smallMessageBytes + jetStreamOverheadBytes), kills: 1}}
	}
	return []row{
		live("live", "live, 1 to 1", smallMessageBytes, 1, 4),
		live("live-16", "live, 1 to 16, deliveries", smallMessageBytes, 16, 5),
		live("live-1k", "live, 1 to 1, 1 KiB", kibibyte, 1, 0),
		live("live-64k", "live, 1 to 1, 64 KiB", 64*kibibyte, 1, 0),
		{name: "live-p99", title: "live, p99 at 10,000/s", unit: seconds, peers: fastest,
			workload: liveLatency{perSecond: 10_000, duration: 2 * time.Second}},

		durable("durable", "streaming durable publish", smallMessageBytes, oneLog, everyPeer, 15),
		durable("durable-logs", "streaming over 1,000 logs", smallMessageBytes, layout{logs: 1000, topics: 1000}, fastest, 5),
		durable("durable-topics", "streaming over 100,000 topics into one log", smallMessageBytes, layout{logs: 1, topics: 100_000}, fastest, 5),
		durable("durable-1k", "streaming, 1 KiB", kibibyte, oneLog, fastest, 0),
		durable("durable-64k", "streaming, 64 KiB", 64*kibibyte, oneLog, fastest, 0),
		{name: "redis-benchmark", title: "`redis-benchmark -c 4 -P 1000`, `PUSH` against `XADD`", unit: perSecond,
			peers: []string{redisName}, minRatio: 3,
			workload: redisBenchmark{bytes: sustainedBytes}, forPeers: redisBenchmark{bytes: 128 * megabyte}},

		{name: "sync-median", title: "durable publish, one at a time, median", unit: seconds, peers: synced, minRatio: 1.4,
			workload: appendLatency{duration: 2 * time.Second}},
		{name: "sync-p99", title: "durable publish, p99 at 2,000/s", unit: seconds, peers: synced,
			workload: pacedAppendLatency{perSecond: 2000, duration: 2 * time.Second}},

		{name: "replay", title: "replay after a restart", unit: perSecond, peers: fastest, minRatio: 4,
			workload: replay{bytes: sustainedBytes}, forPeers: replay{bytes: 200 * megabyte}},
		restart("restart-1gb", "ready after `kill -9`, 1 GB (peer 0.6 GB)", gigabyte),
		restart("restart-10gb", "ready after `kill -9`, 10 GB (peer 0.6 GB)", 10*gigabyte),

		{name: "idle-fresh", title: "memory, idle after start", unit: residentBytes, peers: fastest, maxValue: maxIdleBytes,
			workload: idleMemory{rest: time.Second}},
		{name: "idle-after", title: "memory, idle 10 s after load", unit: residentBytes, maxValue: maxIdleBytes,
			workload: idleMemory{loadBytes: gigabyte, rest: 10 * time.Second}},
	}
}
