package main

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// consumerGroup names what competing consumers share, in JetStream and in Redis.
const consumerGroup = "workers"

func deliverySubject(queue int) string { return "deliver." + logName(queue) }

// createQueues makes limits streams with push consumers, which are faster than work-queue streams and pulling.
func (c *natsClient) createQueues(ctx context.Context, l layout) error {
	if err := c.createLogs(ctx, l); err != nil {
		return err
	}
	for queue := range l.logs {
		_, err := c.streams.CreatePushConsumer(ctx, logName(queue), jetstream.ConsumerConfig{
			Durable: consumerGroup, DeliverGroup: consumerGroup, DeliverSubject: deliverySubject(queue),
			AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1, AckWait: trialTimeout,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *natsClient) enqueue(ctx context.Context, f *feed) error { return c.stream(ctx, f) }

func (c *natsClient) consume(ctx context.Context, receivers []*receiver, _ consumeOptions) (func(context.Context) error, error) {
	c.failOnErrors(receivers[0].tally.fail)
	for _, r := range receivers {
		subscription, err := c.connection.QueueSubscribe(deliverySubject(r.queue), consumerGroup, func(message *nats.Msg) {
			r.check(message.Data)
			// An empty answer is the shortest acknowledgement.
			if !r.failOn(message.Respond(nil)) {
				r.acknowledged.Add(1)
			}
		})
		if err != nil {
			return nil, err
		}
		if err := subscription.SetPendingLimits(-1, -1); err != nil {
			return nil, err
		}
	}
	return c.connection.FlushWithContext, c.connection.FlushWithContext(ctx)
}

// unsettled leaves out acknowledged messages, which stay in the stream.
func (c *natsClient) unsettled(ctx context.Context, queue int) (int64, error) {
	consumer, err := c.streams.PushConsumer(ctx, logName(queue), consumerGroup)
	if err != nil {
		return 0, err
	}
	info := consumer.CachedInfo()
	return int64(info.NumPending) + int64(info.NumAckPending), nil
}
