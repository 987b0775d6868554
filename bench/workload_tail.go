package main

import (
	"context"
	"fmt"
	"time"

	"github.com/sluicemq/sluice"
)

const (
	tailPercentile     = 99.9
	tailTicksPerSecond = 2000
)

// halfLoadTail finds how fast Sluice streams, and then publishes at half that rate, through many
// checkpoints. Its figure is the 99.9th percentile of the time from when a tick's messages were due until
// the last was acknowledged. With bare, the same bytes go straight to a file instead, whatever is due in
// one synced write, and the figure is that percentile of the writes' own times.
type halfLoadTail struct {
	duration time.Duration
	bare     bool
}

func (halfLoadTail) storedBytes() int64 { return 2 * sustainedBytes }

func (w halfLoadTail) run(ctx context.Context, t *trial) (float64, error) {
	full, err := streaming{size: smallMessageBytes, layout: oneLog, bytes: gigabyte}.run(ctx, t)
	if err != nil {
		return 0, err
	}
	perTick := max(1, int64(full/2/tailTicksPerSecond))
	plan := newSchedule(tailTicksPerSecond, scaled(t, w.duration))
	measure := w.publish
	if w.bare {
		measure = w.write
	}
	waits, err := measure(ctx, t, plan, perTick)
	if err != nil {
		return 0, err
	}
	t.remark = fmt.Sprintf("  at %s; median %s", perSecond.format(full/2), seconds.format(percentile(waits, 50).Seconds()))
	return percentile(waits, tailPercentile).Seconds(), nil
}

func (halfLoadTail) publish(ctx context.Context, t *trial, plan *schedule, perTick int64) ([]time.Duration, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	client, err := connect[sluiceClient](ctx, t)
	if err != nil {
		return nil, err
	}
	stream := sluice.NewStream(client.Client, func(sequence int64, _ sluice.Ack, err error) {
		if err != nil {
			fail(err)
		} else if (sequence+1)%perTick == 0 {
			plan.complete(sequence / perTick)
		}
	})
	topic, payload := logName(0), make([]byte, smallMessageBytes)
	err = plan.follow(ctx, func(from, to int64) (err error) {
		for sequence := from * perTick; sequence < to*perTick && err == nil; sequence++ {
			err = stream.Publish(ctx, topic, fillPayload(payload, sequence), sequence)
		}
		return err
	})
	if err == nil {
		err = stream.Flush(ctx)
	}
	return plan.latencies[plan.warmUp:], cause(ctx, err)
}

func (halfLoadTail) write(ctx context.Context, t *trial, plan *schedule, perTick int64) (waits []time.Duration, err error) {
	if err := t.stop(); err != nil {
		return nil, err
	}
	file, err := openBareFile(t, 0)
	if err != nil {
		return nil, err
	}
	err = plan.follow(ctx, func(from, to int64) (err error) {
		started := time.Now()
		for left := ((to-from)*perTick*bareMessageBytes/blockBytes + 1) * blockBytes; left > 0 && err == nil; left -= bareWriteBytes {
			_, err = file.Write(diskNoise()[:min(left, bareWriteBytes)])
		}
		waits = append(waits, time.Since(started))
		return err
	})
	return waits, err
}
