package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A new cluster answers some requests late or never, and so does one that has lost its leader.
const jetStreamPatience = 250 * time.Millisecond

type natsNode struct {
	natsSystem
	seat
}

func (n natsSystem) asNode(place seat) system { return natsNode{n, place} }

func (n natsNode) serveCommand(at site) ([]string, error) {
	var routes []string
	for _, port := range n.peerPorts {
		routes = append(routes, fmt.Sprintf("nats://%s:%d", loopback, port))
	}
	command, err := n.natsSystem.serveCommand(at)
	return append(command, "--server_name", nodeNames[n.index], "--cluster_name", "bench",
		"--cluster", routes[n.index], "--routes", strings.Join(routes, ",")), err
}

func (n natsNode) connect(ctx context.Context, address string) (io.Closer, error) {
	client, err := n.natsSystem.connect(ctx, address)
	if err != nil {
		return nil, err
	}
	client.(*natsClient).replicas = clusterNodes
	return natsClusterClient{client.(*natsClient)}, nil
}

func (n natsSystem) connectAll(_ context.Context, addresses string) (io.Closer, error) {
	client, err := n.dial(addresses, func(o *nats.Options) error {
		o.AllowReconnect, o.MaxReconnect, o.ReconnectWait, o.ReconnectJitter = true, -1, clusterPollInterval, 0
		return nil
	})
	if err != nil {
		return nil, err
	}
	return natsClusterClient{client.(*natsClient)}, nil
}

// natsClusterClient brings the leaders of what it makes to its own node, which spares each message a hop.
type natsClusterClient struct{ *natsClient }

// insist repeats try until it succeeds, and gives each attempt that long.
func insist(ctx context.Context, patience time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, patience)
		err := try(attempt)
		if cancel(); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(clusterPollInterval)
	}
}

func (c natsClusterClient) createLogs(ctx context.Context, l layout) error {
	if err := insist(ctx, 10*jetStreamPatience, func(ctx context.Context) error { return c.natsClient.createLogs(ctx, l) }); err != nil {
		return err
	}
	return c.takeLead(ctx, "STREAM", logName(0), c.streamGroup)
}

func (c natsClusterClient) createQueues(ctx context.Context, l layout) error {
	if err := c.createLogs(ctx, l); err != nil {
		return err
	}
	if err := c.natsClient.createQueues(ctx, l); err != nil {
		return err
	}
	return c.takeLead(ctx, "CONSUMER", logName(0)+"."+consumerGroup, func(ctx context.Context) (*jetstream.ClusterInfo, error) {
		consumer, err := c.streams.PushConsumer(ctx, logName(0), consumerGroup)
		if err != nil {
			return nil, err
		}
		return consumer.CachedInfo().Cluster, nil
	})
}

func (c natsClusterClient) streamGroup(ctx context.Context) (*jetstream.ClusterInfo, error) {
	stream, err := c.streams.Stream(ctx, logName(0))
	if err != nil {
		return nil, err
	}
	return stream.CachedInfo().Cluster, nil
}

func wholeGroup(group *jetstream.ClusterInfo, err error) (leader string, _ error) {
	if err != nil {
		return "", err
	}
	behind := func(peer *jetstream.PeerInfo) bool { return !peer.Current || peer.Offline || peer.Lag > 0 }
	if group == nil || len(group.Replicas) != clusterNodes-1 || slices.ContainsFunc(group.Replicas, behind) {
		return "", errors.New("a replica is missing or behind")
	}
	return group.Leader, nil
}

func (c natsClusterClient) takeLead(ctx context.Context, kind, name string, describe func(context.Context) (*jetstream.ClusterInfo, error)) error {
	here := c.connection.ConnectedServerName()
	return insist(ctx, jetStreamPatience, func(ctx context.Context) error {
		leader, err := wholeGroup(describe(ctx))
		if err != nil || leader == here {
			return err
		}
		_, err = c.connection.RequestWithContext(ctx, "$JS.API."+kind+".LEADER.STEPDOWN."+name, fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, here))
		return errors.Join(fmt.Errorf("node %s still leads %s", leader, name), err)
	})
}

func (c natsClusterClient) leader(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, jetStreamPatience)
	defer cancel()
	leader, err := wholeGroup(c.streamGroup(ctx))
	if errors.Is(err, jetstream.ErrStreamNotFound) { // which only a working cluster can tell
		return c.connection.ConnectedServerName(), nil
	}
	return leader, err
}

// length waits out the elections that follow a kill.
func (c natsClusterClient) length(ctx context.Context, log int) (length int64, err error) {
	err = insist(ctx, 4*jetStreamPatience, func(ctx context.Context) error {
		length, err = c.natsClient.length(ctx, log)
		return err
	})
	return length, err
}

// read begins with one message, since making a consumer needs a leader for JetStream as a whole.
func (c natsClusterClient) read(ctx context.Context, log int, first, count int64, receive func(int64, []byte) error) error {
	if err := insist(ctx, readyTimeout, func(ctx context.Context) error {
		return c.natsClient.read(ctx, log, first, 1, func(int64, []byte) error { return nil })
	}); err != nil {
		return err
	}
	return c.natsClient.read(ctx, log, first, count, receive)
}

// appendOne resends under an id, which JetStream deduplicates by.
func (c natsClusterClient) appendOne(ctx context.Context, payload []byte) (offset int64, err error) {
	sequence, err := parsePayload(payload, len(payload))
	if err != nil {
		return 0, err
	}
	err = insist(ctx, jetStreamPatience, func(ctx context.Context) error {
		answer, err := c.streams.Publish(ctx, logName(0), payload, jetstream.WithMsgID(strconv.FormatInt(sequence, 10)), jetstream.WithRetryAttempts(0))
		if err == nil {
			offset = int64(answer.Sequence) - 1
		}
		return err
	})
	return offset, err
}
