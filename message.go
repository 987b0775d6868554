package sluice

import (
	"bytes"
	"iter"
	"time"

	"github.com/sluicemq/sluice/internal/wire"
)

// NoOffset is the offset of a message that is not in a log.
const NoOffset = wire.NoOffsetGiven

// Message is a received message. It and its payload may be kept. They share memory with the
// messages that arrived alongside, so to keep a few out of many for long, use [Message.Clone].
//
// The methods decode on demand, and return copies.
type Message struct {
	Payload []byte
	// Offset is the message's place in the log that it was read from, or [NoOffset].
	Offset int64
	// Dropped counts the messages that the subscription lost to overflow just before this one.
	Dropped int64
	// Interrupted is set on a subscription's first message after a reconnect: an unknown number
	// of messages may have been missed.
	Interrupted bool

	topic, attributes []byte
	time              int64
}

// load makes m the cursor's message.
func (m *Message) load(c *wire.Cursor) {
	m.Payload, m.topic, m.attributes, m.time = c.Payload, c.Topic, c.Attributes, c.Time
}

// Topic returns the topic that the message was published to.
func (m Message) Topic() string { return string(m.topic) }

// Time returns when the broker took the message.
func (m Message) Time() time.Time { return time.Unix(0, m.time) }

// Header returns the first value of the header with exactly that name, or "".
func (m Message) Header(name string) string {
	for have, value := range wire.Headers(m.attributes) {
		if string(have) == name {
			return string(value)
		}
	}
	return ""
}

// Headers yields the name and value of each header, in the order that they were given.
func (m Message) Headers() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for name, value := range wire.Headers(m.attributes) {
			if !yield(string(name), string(value)) {
				return
			}
		}
	}
}

// ReplyTo returns the topic to answer on, or "" if the message is not a request.
func (m Message) ReplyTo() string { return string(m.parsed().Reply) }

// Key returns what [Key] set, or "".
func (m Message) Key() string { return string(m.parsed().Key) }

// ID returns what [ID] set, or "".
func (m Message) ID() string { return string(m.parsed().ID) }

// Priority returns what [Priority] set, or 0.
func (m Message) Priority() int { return m.parsed().Priority }

// TTL returns what [TTL] set, or 0.
func (m Message) TTL() time.Duration { return m.parsed().TTL }

// Delay returns what [Delay] set, or 0.
func (m Message) Delay() time.Duration { return m.parsed().Delay }

func (m Message) parsed() wire.Attributes {
	attributes, _ := wire.ParseAttributes(m.attributes) // the broker has checked them
	return attributes
}

// Clone returns a copy that shares no memory with other messages.
func (m Message) Clone() Message {
	m.Payload, m.topic, m.attributes = bytes.Clone(m.Payload), bytes.Clone(m.topic), bytes.Clone(m.attributes)
	return m
}
