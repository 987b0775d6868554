package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	latencyStoredBytes   = 100 * megabyte // more than one sync at a time can store in a few seconds
	maxConcurrentAppends = 256
)

// appendLatency publishes one message at a time. Its figure is the median wait for the acknowledgement.
type appendLatency struct{ duration time.Duration }

func (appendLatency) storedBytes() int64 { return latencyStoredBytes }

func (w appendLatency) run(ctx context.Context, t *trial) (float64, error) {
	client, err := openLogs[logClient](ctx, t, oneLog)
	if err != nil {
		return 0, err
	}
	payload := make([]byte, smallMessageBytes)
	var latencies []time.Duration
	end := time.Now().Add(scaled(t, w.duration))
	for sequence := int64(0); sequence == 0 || time.Now().Before(end); sequence++ {
		sent := time.Now()
		offset, err := client.appendOne(ctx, fillPayload(payload, sequence))
		latencies = append(latencies, time.Since(sent))
		if err != nil {
			return 0, err
		}
		if offset != sequence {
			return 0, fmt.Errorf("message %d was acknowledged at offset %d", sequence, offset)
		}
	}
	count := int64(len(latencies))
	if err := checkLengths(ctx, client, oneLog, count); err != nil {
		return 0, err
	}
	return percentile(latencies, 50).Seconds(), readInOrder(ctx, client, 0, count)
}

// pacedAppendLatency publishes at a fixed pace, whether or not earlier messages are answered. Its
// figure is the 99th percentile of the time from when a message was due until its acknowledgement.
type pacedAppendLatency struct {
	perSecond int
	duration  time.Duration
}

func (pacedAppendLatency) storedBytes() int64 { return latencyStoredBytes }

func (w pacedAppendLatency) run(ctx context.Context, t *trial) (float64, error) {
	client, err := openLogs[logClient](ctx, t, oneLog)
	if err != nil {
		return 0, err
	}
	plan := newSchedule(w.perSecond, scaled(t, w.duration))
	offsets := make([]int64, plan.count())
	appends, appendCtx := errgroup.WithContext(ctx)
	appends.SetLimit(maxConcurrentAppends)
	paceErr := plan.follow(appendCtx, func(from, to int64) error {
		for sequence := from; sequence < to; sequence++ {
			appends.Go(func() (err error) {
				offsets[sequence], err = client.appendOne(appendCtx, fillPayload(make([]byte, smallMessageBytes), sequence))
				plan.complete(sequence)
				return err
			})
		}
		return nil
	})
	if err := appends.Wait(); err != nil {
		return 0, err
	}
	if paceErr != nil {
		return 0, paceErr
	}
	if err := checkLengths(ctx, client, oneLog, plan.count()); err != nil {
		return 0, err
	}
	// Concurrent publishes may pass each other, but each must be where its acknowledgement says.
	return plan.percentile(99).Seconds(), readExactly(ctx, client, 0, 0, plan.count(), func(offset int64, payload []byte) error {
		return checkPayload(payload, smallMessageBytes, int64(slices.Index(offsets, offset)))
	})
}
