package main

// The steps and checks that the workloads on queues share.

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

// countTimeout is how long a broker's count of a queue may lag behind what it has been sent.
const countTimeout = 30 * time.Second

func openQueues(ctx context.Context, t *trial, l layout) (queueClient, error) {
	client, err := connect[queueClient](ctx, t)
	if err != nil {
		return nil, err
	}
	return client, client.createQueues(ctx, l)
}

// A crew is the consumers of a trial. Each has its own client, and consumes from every queue.
// It belongs to the workload's goroutine, and ends with finish or with the trial's clients.
type crew struct {
	*tally
	clients  []queueClient
	finishes []func(context.Context) error
}

func newCrew(ctx context.Context, t *trial, consumers int, count *tally) (*crew, error) {
	c := &crew{tally: count}
	for range consumers {
		client, err := connect[queueClient](ctx, t)
		if err != nil {
			return nil, err
		}
		c.clients = append(c.clients, client)
	}
	return c, nil
}

func (c *crew) start(ctx context.Context, options consumeOptions) error {
	options.clients = len(c.clients)
	for _, client := range c.clients {
		receivers := make([]*receiver, c.queues)
		for queue := range receivers {
			receivers[queue] = c.addReceiver(queue)
		}
		finish, err := client.consume(ctx, receivers, options)
		if err != nil {
			return cause(ctx, err)
		}
		c.finishes = append(c.finishes, finish)
	}
	return nil
}

// finish waits until count messages are consumed and the broker has taken their acknowledgements.
// It returns that moment, after checking the tally and that every queue is empty.
func (c *crew) finish(ctx context.Context, count int64) (ended time.Time, err error) {
	if err := c.await(ctx, count); err != nil {
		return ended, err
	}
	err = forEach(c.finishes, func(finish func(context.Context) error) error { return finish(ctx) })
	if err := cause(ctx, err); err != nil {
		return ended, err
	}
	for queue := range int(c.queues) {
		if err := awaitUnsettled(ctx, c.clients[0], queue, 0); err != nil {
			return ended, err
		}
		// JetStream does not answer acknowledgements, so the clock runs until one queue shows them.
		if queue == 0 {
			ended = time.Now()
		}
	}
	return ended, c.verify(count)
}

func awaitUnsettled(ctx context.Context, client queueClient, queue int, want int64) error {
	for deadline := time.Now().Add(countTimeout); ; time.Sleep(pollInterval) {
		left, err := client.unsettled(ctx, queue)
		if err != nil || left == want {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s holds %d messages, want %d", logName(queue), left, want)
		}
	}
}

// forRange works on the numbers below count, up to 64 at once, and returns the first error.
func forRange(count int, do func(int) error) error {
	var group errgroup.Group
	group.SetLimit(64)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// forEach works on all items at once, and returns the first error.
func forEach[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
