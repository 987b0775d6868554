package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"syscall"
	"time"
)

// replay fills a log, restarts the broker with a cold page cache and reads the log from its start.
// Its figure is messages per second, from when the broker is ready.
type replay struct{ bytes int64 }

func (w replay) storedBytes() int64 { return w.bytes }

func (w replay) run(ctx context.Context, t *trial) (float64, error) {
	count := t.messages(w.bytes, smallMessageBytes)
	if _, err := fillLog(ctx, t, count); err != nil {
		return 0, err
	}
	if err := t.stop(); err != nil {
		return 0, err
	}
	if err := evictFromPageCache(t.site.dir); err != nil {
		return 0, err
	}
	if err := t.start(ctx); err != nil {
		return 0, err
	}
	client, err := connect[logClient](ctx, t)
	if err != nil {
		return 0, err
	}
	if err := checkLengths(ctx, client, oneLog, count); err != nil {
		return 0, err
	}
	started := time.Now()
	err = readInOrder(ctx, client, 0, count)
	return float64(count) / time.Since(started).Seconds(), err
}

// betweenKillsBytes is no round number, so that the kills meet checkpoints at different stages.
const betweenKillsBytes = 170 * megabyte

// crashRecovery kills the broker under full load, once it has acknowledged the bytes. Its figure is
// the time from starting it again until the last acknowledged message has been read. How full a
// journal is depends on the moment, so with several kills the slowest recovery counts.
type crashRecovery struct {
	bytes int64
	kills int
}

func (w crashRecovery) storedBytes() int64 { return w.bytes + int64(w.kills)*betweenKillsBytes }

func (w crashRecovery) run(ctx context.Context, t *trial) (float64, error) {
	client, err := openLogs[logClient](ctx, t, layout{logs: 1, topics: 1, survivesKill: true})
	if err != nil {
		return 0, err
	}
	var slowest time.Duration
	var stored int64
	bytes := w.bytes
	for range w.kills {
		acknowledged, err := killUnderLoad(ctx, t, client, stored, t.messages(bytes, smallMessageBytes))
		if err != nil {
			return 0, err
		}
		bytes = betweenKillsBytes

		if err := t.launch(); err != nil {
			return 0, err
		}
		err = t.whenReady(ctx, func(connection io.Closer) (err error) {
			client = connection.(logClient)
			stored, err = client.length(ctx, 0)
			return err
		})
		if err != nil {
			return 0, err
		}
		if stored < acknowledged {
			return 0, fmt.Errorf("%d messages were acknowledged and %d survived the kill", acknowledged, stored)
		}
		if err := readInOrder(ctx, client, acknowledged-1, 1); err != nil {
			return 0, err
		}
		slowest = max(slowest, time.Since(t.broker.started))

		first := max(0, acknowledged-sampledMessages)
		if err := readInOrder(ctx, client, first, stored-first); err != nil {
			return 0, err
		}
	}
	return slowest.Seconds(), nil
}

// killUnderLoad adds at least count messages to those stored, and returns how many the log must now hold.
func killUnderLoad(ctx context.Context, t *trial, client logClient, stored, count int64) (int64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f := &feed{layout: oneLog, size: smallMessageBytes, first: stored, count: math.MaxInt64 / 2, ordered: true}
	ended := make(chan error, 1)
	go func() { ended <- client.stream(ctx, f) }()
	for f.acknowledged.Load() < count {
		select {
		case err := <-ended:
			return 0, fmt.Errorf("the load ended before the kill: %w", err)
		case <-time.After(pollInterval):
		}
	}
	err := t.end(syscall.SIGKILL)
	cancel()
	t.closeClients()
	<-ended // with the error that the kill caused
	return stored + f.acknowledged.Load(), err
}
