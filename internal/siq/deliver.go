package siq

import (
	"io"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/outbox"
	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/internal/ws"
)

// A batchWriter follows the batch that a consumer is being sent. One that the queue hands over in
// several pieces leaves as the fragments of one WebSocket message, so that it is never held whole.
type batchWriter struct {
	tags       tags // of its messages so far; none between batches
	fragmented bool // some of it has been framed
}

// Pull implements outbox.Source.
func (s *consumer) Pull(out *outbox.Output, maxBytes int) (more bool, err error) {
	c := s.conn
	if c.streaming {
		return true, nil // in the next round
	}
	text, whole, err := s.next(maxBytes)
	if err != nil {
		return false, s.end(out, err)
	} else if text == nil {
		return false, nil
	} else if s.batch.tags.count == 0 {
		out.Add(text)
		return true, nil
	}
	// Nothing may come between the fragments, and the outbox would put answers there. So the
	// unfinished batch is sent after this round, before the writer begins another.
	rest := buffer.Get(len(text.B) - whole)
	rest.B, text.B = append(rest.B, text.B[whole:]...), text.B[:whole]
	out.Add(text)
	c.streaming = true
	out.Then(func(written bool) {
		if c.streaming = false; !written {
			rest.Release()
		} else if err := s.finishBatch(rest, maxBytes); err != nil {
			c.out.Fail(err)
		}
	})
	return true, nil
}

// end tells the client why the consumer gets no more. Only a deleted queue leaves the connection open.
func (s *consumer) end(out *outbox.Output, cause error) error {
	if s.ended.Swap(true) { // before the client hears of it, and subscribes again
		return io.EOF
	}
	out.Add(s.refusal(topicSubscriptionError, cause))
	if wire.CodeOf(cause) == wire.NoQueue {
		return io.EOF
	}
	return cause
}

// finishBatch writes text, which it takes over, and goes on up to the end of a batch.
func (s *consumer) finishBatch(text *buffer.Buffer, maxBytes int) (err error) {
	budget := s.conn.handler.streamBudget
	for {
		budget.Take(cap(text.B))
		_, err = s.conn.Write(text.B)
		budget.Give(cap(text.B))
		if text.Release(); err != nil || s.batch.tags.count == 0 {
			return err
		}
		var whole int
		if text, whole, err = s.next(maxBytes); err != nil {
			return err
		} else if text == nil {
			return wire.Errorf(wire.Internal, "queue %q stopped inside a batch", s.queue)
		}
		if whole > 0 {
			maxBytes = 1 // the next batch has begun too: finish just that, and let answers have their turn
		}
	}
}

// next hands over frames for about maxBytes of the queue's messages, or nil if there are none. Those
// up to whole end with a batch.
func (s *consumer) next(maxBytes int) (text *buffer.Buffer, whole int, err error) {
	frame, err := s.source.Next(maxBytes)
	if frame == nil {
		return nil, 0, err
	}
	defer frame.Release()
	p := parsers.Get().(*parser)
	defer p.release()

	text, batch := buffer.Get(len(frame.B)+len(frame.B)/4), &s.batch
	m := wire.NewCursor(frame.B)
	for m.Next() {
		if !m.Empty {
			s.appendItem(text, p, &m)
		}
		if m.Flags&wire.EndsBatch != 0 && batch.tags.count > 0 {
			text.B = ws.FrameFragment(append(text.B, "]}"...), whole, !batch.fragmented, true)
			s.sent(batch.tags)
			whole, *batch = len(text.B), batchWriter{}
		}
	}
	if err := m.Err(); err != nil {
		text.Release()
		return nil, 0, err
	}
	if batch.tags.count > 0 {
		text.B = ws.FrameFragment(text.B, whole, !batch.fragmented, false)
		batch.fragmented = true
	}
	return text, whole, nil
}

// appendItem appends one item of messageList: a string that holds the JSON of an id and a message.
func (s *consumer) appendItem(text *buffer.Buffer, p *parser, m *wire.Cursor) {
	value := m.Payload
	if !p.isJSON(value) {
		quoted := buffer.Get(len(value) + 2)
		defer quoted.Release()
		quoted.B = appendString(quoted.B, value)
		value = quoted.B
	}
	text.Grow(2*envelopeBytes + len(s.id) + len(value) + len(value)/4)
	dst := text.B
	if batch := &s.batch.tags; batch.count == 0 {
		dst = append(appendField(appendOpening(dst, topicSubscriptionMsg), "consumerId", s.id), `,"messageList":[`...)
		*batch = tags{m.Tag, 1}
	} else {
		dst = append(dst, ',')
		batch.count++
	}
	dst = append(appendID(append(dst, `"{\"id\":\"`...), s.queue, m), `\",\"message\"`...)
	// The value is escaped as a string of its own, whose quotes then become the text around it.
	opening := len(dst)
	dst = appendString(dst, value)
	dst[opening], dst[len(dst)-1] = ':', '}'
	text.B = append(dst, '"')
}
