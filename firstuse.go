package sluice

import (
	"bytes"
	"time"

	"github.com/sluicemq/sluice/internal/wire"
)

// A publish makes a missing queue with the broker's defaults, and does not say so. A client with
// defaults of its own therefore puts QUEUE.USE in front of its batches, in the same write. As a queue
// may have been deleted since, it does so again after a pause, and now and then under load.
const (
	useAgainAfter  = time.Second
	usesAfterPause = 4 // queues; more would slow a publisher that goes round many
)

// firstUse is covered by its connection's write lock.
type firstUse struct {
	defaults *QueueConfig
	used     map[string][]byte // the command for each queue, by topic
	since    time.Time         // of used
	commands []command
}

// useQueue has the queue made with the client's defaults, if it has any, before the next command
// names it. A refusal shows in that command's answer.
func (c *conn) useQueue(name string) {
	if c.firstUse.defaults != nil {
		c.send(c.firstUse.command(name), mailbox(nil))
	}
}

func (u *firstUse) command(queue string) []byte {
	config := *u.defaults
	config.Name = queue
	return wire.AppendCommand(nil, config.command("QUEUE.USE")...)
}

// precede lends commands with the uses that they need in front. paused says that no answer is due.
func (u *firstUse) precede(commands []command, paused bool) []command {
	if now := time.Now(); now.Sub(u.since) > useAgainAfter {
		u.used, u.since = map[string][]byte{}, now
	}
	u.commands = u.commands[:0]
	for _, next := range commands {
		if b, ok := next.asker.(*batch); ok && b.kind.numbered() {
			u.scan(b.buffer.B[recordsAt:], paused)
		}
	}
	u.commands = append(u.commands, commands...)
	return u.commands
}

func (u *firstUse) scan(records []byte, paused bool) {
	var record wire.Record
	var last []byte
	for size := record.Parse(records); size > 0; size = record.Parse(records) {
		if records = records[size:]; record.Topic[0] != wire.QueuePrefix[0] || bytes.Equal(record.Topic, last) {
			continue
		}
		last = record.Topic
		use, known := u.used[string(last)]
		if name, isQueue := bytes.CutPrefix(last, []byte(wire.QueuePrefix)); !known && isQueue {
			use = u.command(string(name))
			u.used[string(last)] = use
		}
		if use != nil && (!known || paused && len(u.commands) < usesAfterPause) {
			u.commands = append(u.commands, command{use, mailbox(nil)})
		}
	}
}
