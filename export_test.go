package sluice

import "time"

// SetDeduplication stands in for a broker with a short memory, until the next reconnect.
func (c *Client) SetDeduplication(d time.Duration) {
	c.publisher.mu.Lock()
	defer c.publisher.mu.Unlock()
	c.publisher.deduplication = d
}

// CutPublishing loses the publishing connection alone.
func (c *Client) CutPublishing() {
	c.publisher.mu.Lock()
	defer c.publisher.mu.Unlock()
	if c.publisher.conn != nil {
		c.publisher.conn.socket.Close()
	}
}

// Stopped reports whether closing has begun.
func (k *Consumer) Stopped() bool { return k.stopped.Load() }
