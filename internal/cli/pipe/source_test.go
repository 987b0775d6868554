package pipe

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice"
)

func payloads(s *Source) (all []string, err error) {
	for {
		m, err := s.Next()
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return all, err
		}
		all = append(all, string(m.Payload))
	}
}

func TestTextAsPeopleSaveIt(t *testing.T) {
	for _, text := range []string{
		"a\né\n", "a\né", "a\r\né\r\n", "\uFEFFa\né\n", "\n\r\na\n  \né\n\n",
		"\xff\xfea\x00\r\x00\n\x00\xe9\x00", "\xfe\xff\x00a\x00\n\x00\xe9",
	} {
		got, err := payloads(FromLines(iotest.OneByteReader(strings.NewReader(text)), 2, false, false))
		if err != nil || !slices.Equal(got, []string{"a", "é"}) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestCarriageReturnAlone(t *testing.T) {
	if got, err := payloads(FromLines(strings.NewReader("a\rb\r"), 10, false, false)); err == nil || !strings.Contains(err.Error(), "CR alone") {
		t.Errorf("as the only line ending: got %q, %v", got, err)
	}
	if got, err := payloads(FromLines(strings.NewReader("a\rb\n"), 10, false, false)); err != nil || !slices.Equal(got, []string{"a\rb"}) {
		t.Errorf("within a line: got %q, %v", got, err)
	}
}

func TestExactLinesKeepEveryByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{"", "\uFEFF", "\xff\xfe"}).Draw(t, "mark") + rapid.StringOf(rapid.SampledFrom([]rune("a\r\n\x00"))).Draw(t, "text")
		got, err := payloads(FromLines(strings.NewReader(text+"\n"), len(text), true, false))
		if err != nil || strings.Join(got, "\n") != text {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

type endless struct{}

func (endless) Read(b []byte) (int, error) {
	clear(b)
	return len(b), nil
}

func TestLineLimit(t *testing.T) {
	for _, most := range []int{10, bufferBytes - 1, bufferBytes, 2*bufferBytes - 1} {
		line := strings.Repeat("x", most)
		for _, rest := range []io.Reader{strings.NewReader("x\n"), endless{}} {
			s := FromLines(io.MultiReader(strings.NewReader(line+"\r\n"+line), rest), most, false, false)
			if got, err := payloads(s); !errors.Is(err, ErrTooLong) || !slices.Equal(got, []string{line}) || s.Number() != 2 {
				t.Errorf("limit %d: got %d lines, then %v on line %d", most, len(got), err, s.Number())
			}
		}
	}
}

func TestLineCutShortIsNotAMessage(t *testing.T) {
	in := io.MultiReader(strings.NewReader("whole\nha"), iotest.ErrReader(io.ErrNoProgress))
	if got, err := payloads(FromLines(in, 100, false, false)); !errors.Is(err, io.ErrNoProgress) || !slices.Equal(got, []string{"whole"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestJSONPayloads(t *testing.T) {
	const text = "\uFEFF" + `{"payload":"a\tb"}` + "\r\n \n" + ` {"Payload": {"n":12345678901234567890}, "headers":null, "id":7} ` + "\n" +
		`{"payload_base64":"/w=="}` + "\n" + `{"payload":""}`
	got, err := payloads(FromLines(strings.NewReader(text), 100, false, true))
	if err != nil || !slices.Equal(got, []string{"a\tb", `{"n":12345678901234567890}`, "\xff", ""}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBadJSONNamesTheCause(t *testing.T) {
	for line, want := range map[string]string{
		`hello`:                                 "not a JSON object",
		`[{"payload":1}]`:                       "not a JSON object",
		`{`:                                     "on one line",
		`{"payload":1},`:                        "text follows",
		`{"payload":1}{"payload":2}`:            "text follows",
		`{"name":"x"}`:                          `unknown field "name"`,
		`{"topic":"a"}`:                         "needs either",
		`{"payload":"","payload_base64":""}`:    "needs either",
		`{"payload_base64":"!"}`:                "base64",
		`{"payload":1,"topic":2}`:               `"topic" must be a string`,
		`{"payload":1,"priority":"2"}`:          "a whole number",
		`{"payload":null}`:                      "is null",
		`{"payload":1,"headers":["a"]}`:         "must be an object",
		`{"payload":1,"headers":{"a":{"b":1}}}`: "must be a string",
		"{\"payload\":\"caf\xe9\"}":             "not UTF-8",
	} {
		got, err := payloads(FromArguments([]string{`{"payload":"good"}`, line}, true))
		if len(got) != 1 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v; want %q", line, got, err, want)
		}
	}
}

func TestJSONStringsAreValidAndSafeToShow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text") + "\u202e\u2028\x7f"
		if rapid.IntRange(0, 30).Draw(t, "length") == 30 {
			text = strings.Repeat(text, 70<<10/len(text))
		}
		encoded := bytes.TrimSpace((&Format{JSON: true}).Append(nil, &sluice.Message{Payload: []byte(text)}))
		var decoded struct{ Payload string }
		if err := json.Unmarshal(encoded, &decoded); err != nil || decoded.Payload != text || Visible(string(encoded)) != string(encoded) {
			t.Fatalf("got %q, %v", encoded, err)
		}
	})
}
