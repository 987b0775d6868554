package main

import (
	"context"

	"github.com/sluicemq/sluice"
)

func (c sluiceClient) createQueues(ctx context.Context, l layout) error {
	return c.manage(ctx, func(admin *sluice.Client) error {
		for queue := range l.logs {
			if err := admin.CreateQueue(ctx, sluice.QueueConfig{Name: logName(queue)}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c sluiceClient) enqueue(ctx context.Context, f *feed) error {
	topics := make([]string, f.logs)
	for queue := range topics {
		topics[queue] = sluice.QueueTopic(logName(queue))
	}
	// A queue gives no offsets. That it kept every message shows when they are consumed.
	return c.streamTo(ctx, f, topics, func(int64, int64) error { return nil })
}

func (c sluiceClient) consume(ctx context.Context, receivers []*receiver, o consumeOptions) (func(context.Context) error, error) {
	var options []sluice.ConsumeOption
	if o.cutThrough {
		options = append(options, sluice.CutThrough())
	}
	var consumers []*sluice.Consumer
	for _, r := range receivers {
		consumer, err := c.Consume(ctx, logName(r.queue), func(message sluice.Message) error {
			r.check(message.Payload)
			r.acknowledged.Add(1)
			return nil
		}, options...)
		if err != nil {
			return nil, err
		}
		consumers = append(consumers, consumer)
		go func() {
			<-consumer.Done()
			r.failOn(consumer.Err())
		}()
	}
	// Close waits for the last handler, and until every settlement is durable.
	return func(ctx context.Context) error {
		return forEach(consumers, func(consumer *sluice.Consumer) error {
			if err := consumer.Close(); err != nil {
				return err
			}
			return consumer.Flush(ctx) // for any earlier trouble
		})
	}, nil
}

func (c sluiceClient) unsettled(ctx context.Context, queue int) (int64, error) {
	info, err := c.QueueInfo(ctx, logName(queue))
	return info.Ready + info.InFlight + info.Delayed, err
}
