package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sluicemq/sluice/gosol"
)

// throughGosol is a workload on Sluice whose messages go through gosol instead of the Go client.
type throughGosol struct{ workload }

func (w throughGosol) run(ctx context.Context, t *trial) (float64, error) {
	t.system = gosolSystem{t.system, t.site.certificateFile()}
	return w.workload.run(ctx, t)
}

type gosolSystem struct {
	system
	certificateFile string
}

func (s gosolSystem) connect(ctx context.Context, address string) (io.Closer, error) {
	manager, err := s.system.connect(ctx, address)
	if err != nil {
		return nil, err
	}
	return &gosolClient{sluiceClient: manager.(sluiceClient), address: address, trustStore: filepath.Dir(s.certificateFile)}, nil
}

// gosolClient leaves to the Go client what gosol cannot do: making logs and queues, and asking about
// them. It belongs to one goroutine, and has one use, for which it opens a session.
type gosolClient struct {
	sluiceClient
	address, trustStore string
	session             gosol.SESSION
}

func (c *gosolClient) open(callbacks gosol.Callbacks, fail func(error)) error {
	properties, err := os.CreateTemp("", "gosol-*.properties")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(properties.Name()) }()
	settings := "SESSION_HOST = " + c.address
	if c.security.tls {
		settings = "SESSION_HOST = tcps:" + c.address + "\nSESSION_SSL_TRUST_STORE_DIR = " + c.trustStore
	}
	if c.security.users {
		settings += "\nSESSION_USERNAME = " + loadUser + "\nSESSION_PASSWORD = " + password
	}
	_, err = fmt.Fprintln(properties, settings+"\nSESSION_RECONNECT_RETRIES = 0")
	if err = errors.Join(err, properties.Close()); err != nil {
		return err
	}
	callbacks.ErrCB = func(_ gosol.SESSION, e *gosol.ErrEvent) { fail(e.Err) }
	callbacks.ConCB = func(_ gosol.SESSION, e *gosol.ConEvent) {
		if e.Err != nil {
			fail(e.Err)
		}
	}
	c.session = gosol.Init(callbacks)
	return gosol.Connect(c.session, properties.Name())
}

func (c *gosolClient) Close() error {
	return errors.Join(gosol.Disconnect(c.session), c.sluiceClient.Close())
}

func (c *gosolClient) subscribe(_ context.Context, topic string, receive func([]byte), fail func(error)) error {
	if err := c.open(gosol.Callbacks{MsgCB: func(_ gosol.SESSION, e *gosol.MsgEvent) { receive(e.Buffer) }}, fail); err != nil {
		return err
	}
	return gosol.SubscribeTopic(c.session, topic)
}

func (c *gosolClient) cast(_ context.Context, topic string, payload []byte) error {
	if c.session == nil {
		// A failure shows in the next send, or at the subscriber.
		if err := c.open(gosol.Callbacks{}, func(error) {}); err != nil {
			return err
		}
	}
	return gosol.SendDirect(c.session, topic, payload)
}

func (c *gosolClient) stream(ctx context.Context, f *feed) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	next := f.first // the callback's own until Disconnect has returned
	err := c.open(gosol.Callbacks{PubCB: func(_ gosol.SESSION, e *gosol.PubEvent) {
		if sequence := *e.CorrelationData.(*int64); e.Type != gosol.ACK {
			fail(fmt.Errorf("message %d was rejected: %w", sequence, e.Err))
		} else if sequence != next {
			fail(fmt.Errorf("got the outcome of message %d, want %d", sequence, next))
		}
		next++
	}}, fail)
	if err != nil {
		return err
	}
	topics, payload := f.topicNames("/"), make([]byte, f.size)
	for from, to := range f.runs(sluiceStep(f.size)) {
		// A number in an interface would cost an allocation, which a pointer to a program's own record does not.
		records := make([]int64, to-from)
		for sequence := from; sequence < to; sequence++ {
			records[sequence-from] = sequence
			topic := topics[sequence%int64(len(topics))]
			if err := gosol.SendPersistentStreaming(c.session, topic, gosol.TOPIC, fillPayload(payload, sequence), &records[sequence-from]); err != nil {
				return cause(ctx, err)
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	if err := cause(ctx, gosol.Disconnect(c.session)); err != nil {
		return err
	}
	f.acknowledged.Add(next - f.first)
	return nil
}

func (c *gosolClient) consume(_ context.Context, receivers []*receiver, _ consumeOptions) (func(context.Context) error, error) {
	if len(receivers) != 1 {
		return nil, errors.New("the rows on gosol have one queue")
	}
	r := receivers[0]
	err := c.open(gosol.Callbacks{MsgCB: func(_ gosol.SESSION, e *gosol.MsgEvent) {
		r.check(e.Buffer)
		r.acknowledged.Add(1)
	}}, r.tally.fail)
	if err != nil {
		return nil, err
	}
	// Unbinding waits until every settlement is durable.
	finish := func(context.Context) error { return gosol.UnbindQueue(c.session, logName(r.queue)) }
	return finish, gosol.BindQueue(c.session, logName(r.queue), gosol.STORE_FWD, gosol.AUTO_ACK)
}
