package pipe

import (
	"encoding/base64"
	"strconv"
	"unicode/utf8"

	"github.com/sluicemq/sluice"
)

// appendJSON writes the object that jsonParser reads. Fields that are not set are left out.
func (f *Format) appendJSON(dst []byte, m *sluice.Message) []byte {
	dst = appendJSONString(append(dst, `{"topic":`...), []byte(m.Topic()))
	if m.Offset != sluice.NoOffset {
		dst = strconv.AppendInt(append(dst, `,"offset":`...), m.Offset, 10)
	}
	dst = append(f.appendTime(append(dst, `,"time":"`...), m.Time()), '"')
	dst = appendNumberField(dst, `,"dropped":`, m.Dropped)
	if m.Interrupted {
		dst = append(dst, `,"interrupted":true`...)
	}
	if f.Receipts {
		dst = appendTextField(dst, `,"receipt":`, m.Receipt().String())
	}
	if n := m.Attempt(); n > 0 {
		dst = appendNumberField(append(append(dst, `,"`...), attemptName(m)...), `":`, int64(n))
	}
	if m.Redelivered {
		dst = append(dst, `,"redelivered":true`...)
	}
	dst = appendHeaders(dst, m)
	dst = appendTextField(dst, `,"id":`, m.ID())
	dst = appendTextField(dst, `,"key":`, m.Key())
	dst = appendTextField(dst, `,"reply":`, m.ReplyTo())
	dst = appendNumberField(dst, `,"priority":`, int64(m.Priority()))
	dst = appendNumberField(dst, `,"ttl_ms":`, m.TTL().Milliseconds())
	dst = appendNumberField(dst, `,"delay_ms":`, m.Delay().Milliseconds())
	if utf8.Valid(m.Payload) {
		dst = appendJSONString(append(dst, `,"payload":`...), m.Payload)
	} else {
		dst = appendBase64(append(dst, `,"payload_base64":`...), m.Payload)
	}
	return append(dst, "}\n"...)
}

// appendHeaders writes an object, in which a name that repeats has an array of its values.
func appendHeaders(dst []byte, m *sluice.Message) []byte {
	var names []string
	values := map[string][]string{}
	for name, value := range m.Headers() {
		if values[name] == nil {
			names = append(names, name)
		}
		values[name] = append(values[name], value)
	}
	if names == nil {
		return dst
	}
	dst = append(dst, `,"headers":{`...)
	for _, name := range names {
		dst = append(appendJSONString(dst, []byte(name)), ':')
		if all := values[name]; len(all) == 1 {
			dst = appendText(dst, all[0])
		} else {
			dst = append(dst, '[')
			for _, value := range all {
				dst = append(appendText(dst, value), ',')
			}
			dst[len(dst)-1] = ']'
		}
		dst = append(dst, ',')
	}
	dst[len(dst)-1] = '}'
	return dst
}

func appendNumberField(dst []byte, start string, value int64) []byte {
	if value == 0 {
		return dst
	}
	return strconv.AppendInt(append(dst, start...), value, 10)
}

func appendTextField(dst []byte, start, value string) []byte {
	if value == "" {
		return dst
	}
	return appendText(append(dst, start...), value)
}

// appendText writes a string, or {"base64":…} for bytes that JSON cannot hold.
func appendText(dst []byte, value string) []byte {
	if utf8.ValidString(value) {
		return appendJSONString(dst, []byte(value))
	}
	return append(appendBase64(append(dst, `{"base64":`...), []byte(value)), '}')
}

func appendBase64(dst, value []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value), '"')
}
