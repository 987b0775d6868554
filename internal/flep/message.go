package flep

import (
	"time"

	"github.com/sluicemq/sluice/internal/wire"
)

// appendMessage appends the cursor's message as a map. stored adds its offset.
func (s style) appendMessage(dst []byte, message *wire.Cursor, stored bool) []byte {
	var attributes wire.Attributes
	headers := 0
	if len(message.Attributes) > 0 {
		attributes, _ = wire.ParseAttributes(message.Attributes) // checked when it was published
		for range wire.Headers(message.Attributes) {
			headers++
		}
	}
	optional := [...]struct {
		key   string
		value []byte
	}{{"reply", attributes.Reply}, {"key", attributes.Key}, {"id", attributes.ID}}
	pairs := 4
	for _, field := range optional {
		pairs += min(len(field.value), 1)
	}
	if stored {
		dst = appendNumberField(s.appendMap(dst, pairs+1), "offset", int64(message.First))
	} else {
		dst = s.appendMap(dst, pairs)
	}
	dst = appendNumberField(dst, "time", message.Time/int64(time.Millisecond))
	dst = appendTextField(dst, "topic", message.Topic)
	dst = appendTextField(dst, "payload", message.Payload)
	// An array even in RESP3, because names can repeat.
	dst = appendArray(wire.AppendBulk(dst, "headers"), 2*headers)
	for name, value := range wire.Headers(message.Attributes) {
		dst = wire.AppendBulk(wire.AppendBulk(dst, name), value)
	}
	for _, field := range optional {
		if len(field.value) > 0 {
			dst = appendTextField(dst, field.key, field.value)
		}
	}
	return dst
}

// firstMessage returns a cursor on the first message of frame, which it borrows.
func firstMessage(frame []byte) (wire.Cursor, error) {
	for cursor := wire.NewCursor(frame); cursor.Next(); {
		if !cursor.Empty {
			return cursor, nil
		}
	}
	return wire.Cursor{}, wire.Errorf(wire.Internal, "a delivery holds no message")
}

// messageRoom is about what the cursor's message takes in any form. Making room first keeps a
// buffer within the sizes that are reused.
func messageRoom(message *wire.Cursor) int {
	const keysBytes = 160
	return keysBytes + len(message.Topic) + len(message.Attributes) + len(message.Payload)
}
