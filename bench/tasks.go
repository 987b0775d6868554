package main

// The kinds of request that lockstep makes through each system's Go client.

import (
	"context"
	"fmt"
	"strconv"
)

const echoTopic, cacheName = "echo", "values"

// A lookupClient reads single things. Its methods return the payload.
type lookupClient interface {
	pick(ctx context.Context, offset int64) ([]byte, error) // from the log of oneLog
}

// A cacheClient keeps the last payload of each of a feed's topics.
type cacheClient interface {
	createCache(context.Context) error
	update(context.Context, *feed) error
	latest(ctx context.Context, topic int64) ([]byte, error)
}

// A requestClient asks and answers on echoTopic.
type requestClient interface {
	echo(context.Context) error
	request(ctx context.Context, payload []byte) ([]byte, error)
}

// A fetchClient takes one message of the first queue, and waits until its acknowledgement is taken.
type fetchClient interface {
	fetchOne(context.Context) ([]byte, error)
}

// withClient is a task's open, for requests through one of the interfaces of a system's client.
func withClient[Client any](do func(ctx context.Context, client Client, sequence, stock int64) error) func(context.Context, *trial, int64) (call, error) {
	return func(ctx context.Context, t *trial, stock int64) (call, error) {
		client, err := connect[Client](ctx, t)
		return func(sequence int64) error { return do(ctx, client, sequence, stock) }, err
	}
}

func smallPayload(sequence int64) []byte {
	return fillPayload(make([]byte, smallMessageBytes), sequence)
}

// appending is a task whose requests each add a message to the log of oneLog.
func appending(open func(context.Context, *trial, int64) (call, error)) *task {
	return &task{
		open: open,
		prepare: func(ctx context.Context, t *trial, _ int64) error {
			_, err := openLogs[logClient](ctx, t, oneLog)
			return err
		},
		check: func(ctx context.Context, t *trial, _, requests int64) error {
			client, err := connect[logClient](ctx, t)
			if err != nil {
				return err
			}
			return checkLengths(ctx, client, oneLog, requests)
		},
	}
}

var appendTask = appending(withClient(func(ctx context.Context, client logClient, sequence, _ int64) error {
	_, err := client.appendOne(ctx, smallPayload(sequence))
	return err
}))

// picking is a task whose requests each read a message of a filled log, at random.
func picking(open func(context.Context, *trial, int64) (call, error)) *task {
	return &task{open: open, prepare: func(ctx context.Context, t *trial, stock int64) error {
		_, err := fillLog(ctx, t, stock)
		return err
	}}
}

// pickWith makes a call out of a way to read an offset.
func pickWith(stock int64, pick func(offset int64) ([]byte, error)) call {
	return func(sequence int64) error {
		offset := scatter(sequence, stock)
		payload, err := pick(offset)
		if err != nil {
			return err
		}
		return checkPayload(payload, smallMessageBytes, offset)
	}
}

var pickTask = picking(func(ctx context.Context, t *trial, stock int64) (call, error) {
	client, err := connect[lookupClient](ctx, t)
	return pickWith(stock, func(offset int64) ([]byte, error) { return client.pick(ctx, offset) }), err
})

// fetching is a task whose requests each take and acknowledge one message of a filled queue.
func fetching(open func(context.Context, *trial) (fetch func() ([]byte, error), err error)) *task {
	return &task{
		usesUp: true,
		prepare: func(ctx context.Context, t *trial, stock int64) error {
			client, err := openQueues(ctx, t, oneLog)
			if err != nil {
				return err
			}
			return (&feed{layout: oneLog, size: smallMessageBytes, count: stock}).publishAll(ctx, client.enqueue)
		},
		open: func(ctx context.Context, t *trial, _ int64) (call, error) {
			fetch, err := open(ctx, t)
			return func(int64) error {
				payload, err := fetch()
				if err == nil {
					_, err = parsePayload(payload, smallMessageBytes)
				}
				return err
			}, err
		},
		check: func(ctx context.Context, t *trial, stock, requests int64) error {
			client, err := connect[queueClient](ctx, t)
			if err != nil {
				return err
			}
			return awaitUnsettled(ctx, client, 0, stock-requests)
		},
	}
}

var fetchTask = fetching(func(ctx context.Context, t *trial) (func() ([]byte, error), error) {
	client, err := connect[fetchClient](ctx, t)
	return func() ([]byte, error) { return client.fetchOne(ctx) }, err
})

func cachedTopic(topic int64) string { return logName(0) + "/" + strconv.FormatInt(topic, 10) }

// cacheLayout has at least two topics, so that they are named as cachedTopic says.
func cacheLayout(topics int64) layout { return layout{logs: 1, topics: int(max(2, topics))} }

func fillCache(ctx context.Context, t *trial, topics int64) error {
	client, err := connect[cacheClient](ctx, t)
	if err == nil {
		err = client.createCache(ctx)
	}
	if err != nil {
		return err
	}
	return (&feed{layout: cacheLayout(topics), size: smallMessageBytes, count: topics}).publishAll(ctx, client.update)
}

var latestTask = &task{prepare: fillCache, open: func(ctx context.Context, t *trial, stock int64) (call, error) {
	client, err := connect[cacheClient](ctx, t)
	return pickWith(stock, func(topic int64) ([]byte, error) { return client.latest(ctx, topic) }), err
}}

var requestTask = &task{
	prepare: func(ctx context.Context, t *trial, _ int64) error {
		client, err := connect[requestClient](ctx, t)
		if err != nil {
			return err
		}
		return client.echo(ctx)
	},
	open: withClient(func(ctx context.Context, client requestClient, sequence, _ int64) error {
		reply, err := client.request(ctx, smallPayload(sequence))
		if err != nil {
			return fmt.Errorf("request %d: %w", sequence, err)
		}
		return checkPayload(reply, smallMessageBytes, sequence)
	}),
}
