package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// onCluster runs a workload of oneLog on three nodes, all of which must have caught up afterwards.
type onCluster struct{ workload }

func (onCluster) replicated() {}

func (w onCluster) storedBytes() int64 { return clusterNodes * w.workload.storedBytes() }

func (w onCluster) run(ctx context.Context, t *trial) (float64, error) {
	return withCluster(ctx, t, func(c *cluster) (float64, error) {
		value, err := w.workload.run(ctx, t)
		if err == nil {
			_, err = c.awaitLeader(ctx)
		}
		return value, err
	})
}

// failover publishes one message at a time, and kills the leader meanwhile. Its figure is the median
// time from the kill until a message is acknowledged that was sent after the process had ended.
type failover struct {
	kills  int64
	steady time.Duration // of publishing before each
}

func (failover) replicated() {}

func (failover) storedBytes() int64 { return clusterNodes * latencyStoredBytes }

func (w failover) run(ctx context.Context, t *trial) (float64, error) {
	return withCluster(ctx, t, func(c *cluster) (float64, error) {
		if _, err := openLogs[logClient](ctx, t, oneLog); err != nil {
			return 0, err
		}
		t.closeClients()
		var addresses []string
		for _, node := range c.nodes {
			addresses = append(addresses, node.site.address())
		}
		client, err := connectBy[logClient](ctx, t, c.connectAll, strings.Join(addresses, ","))
		if err != nil {
			return 0, err
		}
		p := &steadyPublisher{client: client}
		var pauses []sample
		for {
			leader, err := c.awaitLeader(ctx)
			if err != nil {
				return 0, err
			} else if int64(len(pauses)) == scaled(t, w.kills) {
				break
			}
			pause, err := p.outlast(ctx, leader, scaled(t, w.steady))
			if err = errors.Join(err, leader.spawn()); err != nil {
				return 0, err
			}
			pauses = append(pauses, sample{value: pause.Seconds()})
		}
		all := summarize(pauses)
		t.remark = "  longest " + seconds.format(all.highest)
		if err := checkLengths(ctx, client, oneLog, p.count); err != nil {
			return 0, err
		}
		return all.median, readInOrder(ctx, client, 0, p.count)
	})
}

type steadyPublisher struct {
	client logClient
	count  int64 // of acknowledged messages
}

// outlast publishes until after the node's kill, and returns how long after.
func (p *steadyPublisher) outlast(ctx context.Context, node *trial, steady time.Duration) (time.Duration, error) {
	var (
		killing sync.WaitGroup
		dead    atomic.Bool
		killed  time.Time
		killErr error
	)
	killing.Go(func() {
		time.Sleep(steady)
		killed = time.Now()
		killErr = node.kill()
		dead.Store(true)
	})
	var err error
	payload := make([]byte, smallMessageBytes)
	for last := false; !last && err == nil; p.count++ {
		last = dead.Load()
		var offset int64
		if offset, err = p.client.appendOne(ctx, fillPayload(payload, p.count)); err == nil && offset != p.count {
			err = fmt.Errorf("message %d was acknowledged at offset %d", p.count, offset)
		}
	}
	killing.Wait()
	return time.Since(killed), errors.Join(err, killErr)
}
