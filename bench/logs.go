package main

// The steps and checks that the workloads on logs share.

import (
	"context"
	"fmt"
)

func openLogs[Client logClient](ctx context.Context, t *trial, l layout) (Client, error) {
	client, err := connect[Client](ctx, t)
	if err != nil {
		return client, err
	}
	return client, client.createLogs(ctx, l)
}

// checkLengths fails unless each log holds exactly its share of count messages.
func checkLengths(ctx context.Context, client logClient, l layout, count int64) error {
	return forRange(l.logs, func(log int) error {
		length, err := client.length(ctx, log)
		if want := l.share(log, count); err == nil && length != want {
			return fmt.Errorf("%s holds %d messages, want %d", logName(log), length, want)
		}
		return err
	})
}

// fillLog makes the log of oneLog, with count small messages in order.
func fillLog(ctx context.Context, t *trial, count int64) (logClient, error) {
	client, err := openLogs[logClient](ctx, t, oneLog)
	if err != nil {
		return nil, err
	}
	f := &feed{layout: oneLog, size: smallMessageBytes, count: count, ordered: true}
	return client, f.publishAll(ctx, client.stream)
}

// readExactly fails unless the log yields each of the offsets once, in order.
func readExactly(ctx context.Context, client logClient, log int, first, count int64, check func(offset int64, payload []byte) error) error {
	next := first
	err := client.read(ctx, log, first, count, func(offset int64, payload []byte) error {
		if offset != next {
			return fmt.Errorf("got offset %d, want %d", offset, next)
		}
		next++
		return check(offset, payload)
	})
	if err == nil && next != first+count {
		return fmt.Errorf("read %d messages, want %d", next-first, count)
	}
	return err
}

// readInOrder checks every byte of small messages that were stored in order.
func readInOrder(ctx context.Context, client logClient, first, count int64) error {
	return readExactly(ctx, client, 0, first, count, func(offset int64, payload []byte) error {
		return checkPayload(payload, smallMessageBytes, offset)
	})
}
