package msgjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/internal/wire"
)

type input struct {
	Topic         string          `json:"topic"`
	Payload       json.RawMessage `json:"payload"`
	PayloadBase64 *[]byte         `json:"payload_base64"`
	Headers       headers         `json:"headers"`
	ID            text            `json:"id"`
	Key           text            `json:"key"`
	Reply         text            `json:"reply"`
	Priority      int             `json:"priority"`
	TTLMs         int64           `json:"ttl_ms"`
	DelayMs       int64           `json:"delay_ms"`

	// These describe one delivery, so a new publish has no use for them.
	Offset      ignored `json:"offset"`
	Time        ignored `json:"time"`
	Dropped     ignored `json:"dropped"`
	Interrupted ignored `json:"interrupted"`
	Receipt     ignored `json:"receipt"`
	Attempt     ignored `json:"attempt"`
	Failures    ignored `json:"failures"`
	Redelivered ignored `json:"redelivered"`

	Event string `json:"event"`
}

// ErrEvent is for an object that marks a cache's snapshot as complete or reset.
var ErrEvent = errors.New("the line is not a message")

type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }

// Parser reads objects as a Writer writes them. It keeps its buffers from line to line.
type Parser struct {
	// Hint ends the error for an object that is no message, with how else to send it.
	Hint string

	line    bytes.Reader
	decoder *json.Decoder
	message input
	parsed  Message
}

// Parse returns a message that is borrowed until the next call.
func (p *Parser) Parse(line []byte) (*Message, error) {
	m := &p.message
	*m = input{Payload: m.Payload[:0]}
	if err := p.decode(line); err != nil {
		p.decoder = nil // it may hold the rest of the line
		return nil, err
	}
	if m.Event != "" && len(m.Payload) == 0 && m.PayloadBase64 == nil {
		return nil, ErrEvent
	}
	payload, err := m.payload()
	p.parsed = Message{Topic: append(p.parsed.Topic[:0], m.Topic...), Payload: payload, Headers: m.Headers, Attributes: wire.Attributes{
		ID: []byte(m.ID), Key: []byte(m.Key), Reply: []byte(m.Reply),
		Priority: m.Priority, TTL: wire.Duration(m.TTLMs), Delay: wire.Duration(m.DelayMs),
	}}
	return &p.parsed, err
}

func (p *Parser) decode(line []byte) error {
	line = bytes.TrimSpace(line)
	if !utf8.Valid(line) { // the decoder would replace such bytes in silence
		return errors.New("not UTF-8: save the file as UTF-8, or put the bytes in payload_base64")
	}
	if !bytes.HasPrefix(line, []byte("{")) {
		return errors.New("not a JSON object: JSON Lines has one on each line, which `jq -c '.[]'` makes of an array")
	}
	if p.line.Reset(line); p.decoder == nil {
		p.decoder = json.NewDecoder(&p.line)
		p.decoder.DisallowUnknownFields()
	}
	end := p.decoder.InputOffset() + int64(len(line))
	err := p.decoder.Decode(&p.message)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := "a string"
		if wrong.Type.ConvertibleTo(reflect.TypeFor[int]()) {
			want = "a whole number, without quotes or a point"
		}
		return fmt.Errorf("the field %q must be %s", wrong.Field, want)
	}
	switch {
	case err == nil && p.message.Event != "" && p.message.Event != "complete" && p.message.Event != "reset":
		return errors.New(`unknown "event": put your data in "payload"` + p.Hint)
	case err != nil && strings.HasPrefix(err.Error(), "json: unknown field"):
		return fmt.Errorf(`%s: put your data in "payload"%s`, strings.TrimPrefix(err.Error(), "json: "), p.Hint)
	case err != nil:
		return fmt.Errorf("not a valid JSON object on one line: %w", err)
	case p.decoder.InputOffset() < end:
		return errors.New("text follows the JSON object: put one object on each line, with no comma after it")
	}
	return nil
}

func (m *input) payload() ([]byte, error) {
	switch {
	case (len(m.Payload) == 0) == (m.PayloadBase64 == nil):
		return nil, errors.New(`the object needs either "payload" or "payload_base64"`)
	case m.PayloadBase64 != nil:
		return *m.PayloadBase64, nil
	case m.Payload[0] == 'n': // what jq makes of a missing field
		return nil, errors.New(`"payload" is null: write "" for an empty message`)
	case m.Payload[0] != '"':
		return m.Payload, nil
	case bytes.IndexByte(m.Payload, '\\') < 0:
		return m.Payload[1 : len(m.Payload)-1], nil
	}
	var payload string
	err := json.Unmarshal(m.Payload, &payload)
	return []byte(payload), err
}

// text is a string, {"base64":…}, or a number or boolean as it was written.
type text string

func (t *text) UnmarshalJSON(raw []byte) error {
	switch raw[0] {
	case '"', 'n':
		return json.Unmarshal(raw, (*string)(t))
	case '{', '[':
		var binary struct{ Base64 *[]byte }
		if err := json.Unmarshal(raw, &binary); err != nil || binary.Base64 == nil {
			return errors.New(`a header, id or key must be a string or {"base64":"…"}`)
		}
		raw = *binary.Base64
	}
	*t = text(raw)
	return nil
}

// headers is an object of texts and arrays of texts. It is read by token, to keep its order.
type headers []Header

func (h *headers) UnmarshalJSON(raw []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	if open, _ := decoder.Token(); open != nil && open != json.Delim('{') {
		return errors.New(`"headers" must be an object of names and values`)
	}
	for decoder.More() {
		name, _ := decoder.Token() // raw is known to be valid
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		if value[0] != '[' {
			value = slices.Concat([]byte("["), value, []byte("]"))
		}
		var values []text
		if err := json.Unmarshal(value, &values); err != nil {
			return err
		}
		for _, one := range values {
			*h = append(*h, Header{fmt.Append(nil, name), []byte(one)})
		}
	}
	return nil
}
