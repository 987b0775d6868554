package pipe

import (
	"fmt"
	"unicode"
	"unicode/utf8"
)

// AppendVisible appends text in a form that cannot drive a terminal or pass for another line.
// Control characters other than tab, and bytes that are not UTF-8, become escapes such as \x1b.
func AppendVisible(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case r == '\t' || !isControl(r) && (r != utf8.RuneError || size > 1):
			dst = append(dst, text[:size]...)
		case size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, text[0])
		default:
			dst = fmt.Appendf(dst, `\u%04x`, r)
		}
		text = text[size:]
	}
	return dst
}

// Visible is AppendVisible for a string.
func Visible(text string) string { return string(AppendVisible(nil, []byte(text))) }

// isControl also covers the characters that reorder text or break a line.
func isControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// appendJSONString appends text, which must be UTF-8, as a JSON string. Unlike encoding/json, it
// does not allocate, and it escapes all that AppendVisible does, so JSON is safe on a terminal.
func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(text); {
		if b := text[i]; b >= ' ' && b <= '~' && b != '"' && b != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if r < utf8.RuneSelf || isControl(r) {
			dst = appendJSONEscape(append(dst, text[start:i]...), r)
			start = i + size
		}
		i += size
	}
	return append(append(dst, text[start:]...), '"')
}

func appendJSONEscape(dst []byte, r rune) []byte {
	switch r {
	case '"', '\\':
		return append(dst, '\\', byte(r))
	case '\n':
		return append(dst, `\n`...)
	case '\r':
		return append(dst, `\r`...)
	case '\t':
		return append(dst, `\t`...)
	}
	return fmt.Appendf(dst, `\u%04x`, r)
}
