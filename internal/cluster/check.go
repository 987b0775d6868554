package cluster

import (
	"context"
	"time"

	"github.com/sluicemq/sluice/internal/broker"
	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

// check reads a replica's stored messages in the background, since a start reads none: at the start,
// once a day, and when a reader has met damage. The group's loop owns it.
type check struct {
	cancel  context.CancelFunc
	result  chan error // while it runs
	endedAt time.Time
}

// pending reports whether votes still wait for the first check.
func (c *check) pending(since time.Time) bool {
	return c.endedAt.IsZero() && time.Since(since) < limit.VerifyWait
}

func (c *check) stop() {
	if c.result != nil {
		c.cancel()
		<-c.result
		c.result = nil
	}
}

func (g *Group) tendCheck() {
	c := &g.check
	if c.result == nil && g.condition != damaged && (time.Since(c.endedAt) > limit.VerifyInterval || g.broker.MetDamage()) {
		var ctx context.Context
		ctx, c.cancel = context.WithCancel(g.ctx)
		c.result = make(chan error, 1)
		b, result := g.broker, c.result
		go func() { result <- firstDamage(ctx, b) }()
	}
	select {
	case err := <-c.result:
		c.cancel()
		c.result, c.endedAt = nil, time.Now()
		g.noteDamage(err)
	default:
	}
}

func (g *Group) noteDamage(err error) {
	if wire.CodeOf(err) == wire.Damaged && g.condition == whole {
		g.logger.Error("this replica is damaged; it neither votes nor leads until it is rebuilt from the other nodes", "error", err)
		g.condition = damaged
	}
}

func firstDamage(ctx context.Context, b *broker.Broker) error {
	found, err := b.VerifyCheckpointed(ctx)
	if len(found) > 0 {
		return wire.Errorf(wire.Damaged, "%v", found[0])
	}
	return err
}
