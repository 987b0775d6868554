package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/gobwas/ws"
)

const siqBufferBytes = 256 * kibibyte

// A siqClient speaks the JSON protocol of buffered queues, with many frames to each system call. A
// message is its payload in Base64. One goroutine may send while another receives.
type siqClient struct {
	net.Conn
	reader   *bufio.Reader
	received []byte
	unsent   bytes.Buffer
}

func (s security) connectSiq(ctx context.Context, address string) (io.Closer, error) {
	dialer := ws.Dialer{Header: ws.HandshakeHeaderHTTP(s.webHeader()), TLSConfig: s.tlsConfig()}
	socket, _, _, err := dialer.Dial(ctx, s.webURL(address)) // the broker never speaks first, so nothing is buffered
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { socket.Close() })
	return &siqClient{Conn: socket, reader: bufio.NewReaderSize(socket, siqBufferBytes)}, nil
}

// queue borrows text, and holds it back until flush.
func (c *siqClient) queue(text []byte) {
	header := ws.Header{Fin: true, OpCode: ws.OpText, Length: int64(len(text)), Masked: true, Mask: ws.NewMask()}
	_ = ws.WriteHeader(&c.unsent, header) // a buffer takes everything
	c.unsent.Write(text)
	ws.Cipher(c.unsent.Bytes()[c.unsent.Len()-len(text):], header.Mask, 0)
}

func (c *siqClient) flush() error {
	_, err := c.unsent.WriteTo(c.Conn)
	return err
}

// receive lends what follows the opening of the next message, which must have that opening.
func (c *siqClient) receive(opening string) ([]byte, error) {
	c.received = c.received[:0]
	for header := (ws.Header{}); !header.Fin; {
		var err error
		if header, err = ws.ReadHeader(c.reader); err != nil {
			return nil, err
		}
		part, err := c.reader.Peek(int(header.Length))
		if err != nil {
			return nil, err
		}
		c.received = append(c.received, part...)
		_, _ = c.reader.Discard(len(part)) // it is buffered
	}
	rest, ok := bytes.CutPrefix(c.received, []byte(opening))
	if !ok {
		return nil, fmt.Errorf("got %.200q, want %s", c.received, opening)
	}
	return rest, nil
}

// produce sends the whole feed, in runs that fill whole batches.
func (c *siqClient) produce(f *feed) error {
	payload, text := make([]byte, f.size), []byte(`{"topic":"ADD","queue":"`+logName(0)+`","producerId":"p","message":"`)
	opening := len(text)
	for from, to := range f.runs(200 * bufferedBatchSize) {
		for sequence := from; sequence < to; sequence++ {
			text = base64.StdEncoding.AppendEncode(text[:opening], fillPayload(payload, sequence))
			text = append(strconv.AppendInt(append(text, `","ackId":`...), sequence, 10), '}')
			c.queue(text)
		}
		if err := c.flush(); err != nil {
			return err
		}
	}
	return nil
}

// countIDs checks and counts the producer's answers, until there is an error.
func (c *siqClient) countIDs(f *feed) error {
	var want []byte
	for sequence := f.first; ; sequence++ {
		answer, err := c.receive(`{"topic":"ID","id":"`)
		if err != nil {
			return err
		}
		want = append(strconv.AppendInt(append(want[:0], `","ackId":`...), sequence, 10), `,"producerId":"p"}`...)
		if !bytes.HasSuffix(answer, want) {
			return fmt.Errorf("message %d was answered with %.200q", sequence, c.received)
		}
		f.acknowledged.Add(1)
	}
}

func (c *siqClient) subscribe() error {
	c.queue([]byte(`{"topic":"SUBSCRIBE","queue":"` + logName(0) + `","consumerId":"c"}`))
	if err := c.flush(); err != nil {
		return err
	}
	_, err := c.receive(`{"topic":"SUBSCRIPTION_ACK"`)
	return err
}

// consume checks and acknowledges each batch, until there is an error.
func (c *siqClient) consume(r *receiver) error {
	acknowledgement := []byte(`{"topic":"MSG_ACK","queue":"` + logName(0) + `","consumerId":"c"}`)
	var payload []byte
	for batches := int64(1); ; batches++ {
		list, err := c.receive(`{"topic":"SUBSCRIPTION_MSG","consumerId":"c","messageList":[`)
		for i := 0; i < bufferedBatchSize && err == nil; i++ {
			var message []byte
			_, list, _ = bytes.Cut(list, []byte(`\"message\":\"`))
			message, list, _ = bytes.Cut(list, []byte(`\`))
			if payload, err = base64.StdEncoding.AppendDecode(payload[:0], message); err == nil {
				r.check(payload)
			}
		}
		if err != nil {
			return err
		}
		if c.queue(acknowledgement); c.reader.Buffered() == 0 || c.unsent.Len() > siqBufferBytes/16 {
			if err := c.flush(); err != nil {
				return err
			}
			r.acknowledged.Store(batches * bufferedBatchSize)
		}
	}
}
