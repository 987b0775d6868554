// Package pipe moves messages through standard input and output: lines and JSON Lines in, text
// and JSON Lines out. Every command that sends or shows messages uses it.
package pipe

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bufferBytes = 256 << 10

// ErrTooLong is the error for a line or a file past the given limit.
var ErrTooLong = errors.New("too long for a message")

// Lines splits a stream into numbered lines. One goroutine uses it.
type Lines struct {
	Number  int64 // of the line that Next last returned or failed on, from 1
	Skipped int64 // empty lines so far

	in       *bufio.Reader
	maxBytes int
	exact    bool
	long     []byte // a line that does not fit in the reader's buffer
}

// NewLines reads lines of up to maxBytes. It takes the input as text: a byte order mark is obeyed
// and removed, CRLF ends a line, and blank lines are skipped. With exact, only LF is special.
func NewLines(r io.Reader, maxBytes int, exact bool) *Lines {
	return &Lines{in: bufio.NewReaderSize(r, bufferBytes), maxBytes: maxBytes, exact: exact}
}

// Next returns a line without its ending, borrowed until the next call, or io.EOF. A line that a
// failed read cut short is never returned.
func (l *Lines) Next() ([]byte, error) {
	if l.Number == 0 && !l.exact {
		if err := l.obeyByteOrderMark(); err != nil {
			return nil, err
		}
	}
	for {
		l.Number++
		line, err := l.read()
		if err != nil {
			return nil, err
		}
		if l.exact || len(bytes.TrimSpace(line)) > 0 {
			return line, nil
		}
		l.Skipped++
	}
}

// The decoder waits for three bytes, which would hold back a short first line of a slow stream.
// So it is used only when the first byte could start a mark.
func (l *Lines) obeyByteOrderMark() error {
	first, err := l.in.Peek(1)
	if err == nil && first[0] >= 0xEF {
		l.in = bufio.NewReaderSize(transform.NewReader(l.in, unicode.BOMOverride(transform.Nop)), bufferBytes)
	}
	return err
}

func (l *Lines) read() ([]byte, error) {
	line, err := l.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		l.long = append(l.long[:0], line...)
		for errors.Is(err, bufio.ErrBufferFull) && len(l.long) <= l.maxBytes+len("\r") {
			line, err = l.in.ReadSlice('\n')
			l.long = append(l.long, line...)
		}
		line = l.long
	}
	switch {
	case err == nil:
		line = line[:len(line)-1]
	case errors.Is(err, bufio.ErrBufferFull):
		return nil, tooLong(l.maxBytes)
	case !errors.Is(err, io.EOF) || len(line) == 0:
		return nil, err
	case l.Number == 1 && !l.exact && bytes.ContainsRune(bytes.TrimSpace(line), '\r'):
		return nil, errors.New(`the input's lines end in CR alone: pass it through tr '\r' '\n'`)
	}
	if !l.exact {
		line = bytes.TrimSuffix(line, []byte("\r"))
	}
	if len(line) > l.maxBytes {
		return nil, tooLong(l.maxBytes)
	}
	return line, nil
}

// ReadAll returns all of r, unchanged, unless that is more than maxBytes.
func ReadAll(r io.Reader, maxBytes int) ([]byte, error) {
	all, err := io.ReadAll(io.LimitReader(r, int64(maxBytes)+1))
	if err == nil && len(all) > maxBytes {
		return nil, tooLong(maxBytes)
	}
	return all, err
}

func tooLong(maxBytes int) error {
	return fmt.Errorf("%w: the limit is %d bytes", ErrTooLong, maxBytes)
}

// Interruptible returns a reader of r that fails with the context's cause once ctx ends, even in
// the middle of a read. A read of r that is blocked then is left behind, so the process should
// not need r again.
func Interruptible(ctx context.Context, r io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		// The bare Reader hides a file's WriteTo, which would use a smaller buffer.
		_, err := io.CopyBuffer(writer, struct{ io.Reader }{r}, make([]byte, bufferBytes))
		writer.CloseWithError(err)
	}()
	return reader
}
