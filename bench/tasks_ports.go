package main

// The kinds of request that lockstep makes through Sluice's other interfaces.

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/sluicemq/sluice/gosol"
)

// connectPlain is a Redis library that speaks FLEP's plain commands.
func connectPlain(t *trial) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: t.site.address(), Protocol: 2, PoolSize: 1, MaxRetries: -1, ReadTimeout: stopTimeout})
	t.clients = append(t.clients, client)
	return client
}

var plainPickTask = picking(func(ctx context.Context, t *trial, stock int64) (call, error) {
	client := connectPlain(t)
	return pickWith(stock, func(offset int64) ([]byte, error) {
		payload, err := client.Do(ctx, "PICK", logName(0), offset).Text()
		return bytesOf(payload), err
	}), nil
})

// field returns a value of a map that came as an array of names and values.
func field(pairs any, name string) any {
	list, _ := pairs.([]any)
	for i := 0; i+1 < len(list); i += 2 {
		if list[i] == name {
			return list[i+1]
		}
	}
	return nil
}

// onlyPayload returns the payload of the one message in an array.
func onlyPayload(messages any) ([]byte, error) {
	if list, _ := messages.([]any); len(list) == 1 {
		if payload, ok := field(list[0], "payload").(string); ok {
			return bytesOf(payload), nil
		}
	}
	return nil, fmt.Errorf("got %v, want one message", messages)
}

var plainFetchTask = fetching(func(ctx context.Context, t *trial) (func() ([]byte, error), error) {
	client := connectPlain(t)
	return func() ([]byte, error) {
		messages, err := client.Do(ctx, "QUEUE.FETCH", logName(0)).Slice()
		if err != nil {
			return nil, err
		}
		payload, err := onlyPayload(messages)
		if err != nil {
			return nil, err
		}
		return payload, client.Do(ctx, "QUEUE.ACK", logName(0), field(messages[0], "receipt")).Err()
	}, nil
})

var plainLatestTask = &task{prepare: fillCache, open: func(ctx context.Context, t *trial, stock int64) (call, error) {
	client := connectPlain(t)
	return pickWith(stock, func(topic int64) ([]byte, error) {
		payload, err := client.Do(ctx, "CACHE.PICK", cacheName, cachedTopic(topic)).Text()
		return bytesOf(payload), err
	}), nil
}}

// An httpClient keeps one connection, and is for one goroutine. It does without http.Transport, whose
// goroutines would take more of the cores than the broker does.
type httpClient struct {
	net.Conn
	reader  *bufio.Reader
	request []byte
}

func connectHTTP(ctx context.Context, t *trial) (*httpClient, error) {
	return connectBy[*httpClient](ctx, t, func(_ context.Context, address string) (io.Closer, error) {
		socket, err := net.Dial("tcp", address)
		return &httpClient{Conn: socket, reader: bufio.NewReader(socket)}, err
	}, t.site.webAddress())
}

// open returns the body of a successful answer.
func (c *httpClient) open(method, target string, body []byte) (io.Reader, error) {
	c.request = fmt.Appendf(c.request[:0], "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", method, target, c.RemoteAddr(), len(body), body)
	if _, err := c.Write(c.request); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(c.reader, nil) //nolint:bodyclose // it ends with the connection
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		complaint, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s %s: %s: %s", method, target, response.Status, complaint)
	}
	return response.Body, nil
}

func (c *httpClient) do(method, target string, body []byte) ([]byte, error) {
	answer, err := c.open(method, target, body)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(answer)
}

var httpAppendTask = appending(func(ctx context.Context, t *trial, _ int64) (call, error) {
	client, err := connectHTTP(ctx, t)
	return func(sequence int64) error {
		_, err := client.do("POST", "/v1/publish?log="+logName(0), smallPayload(sequence))
		return err
	}, err
})

var httpPickTask = picking(func(ctx context.Context, t *trial, stock int64) (call, error) {
	client, err := connectHTTP(ctx, t)
	return pickWith(stock, func(offset int64) ([]byte, error) {
		return client.do("GET", "/v1/log/message?raw&name="+logName(0)+"&offset="+strconv.FormatInt(offset, 10), nil)
	}), err
})

var httpFetchTask = fetching(func(ctx context.Context, t *trial) (func() ([]byte, error), error) {
	client, err := connectHTTP(ctx, t)
	return func() ([]byte, error) {
		var page struct {
			Messages []struct {
				Receipt string
				Payload []byte `json:"payload_base64"`
			}
		}
		answer, err := client.do("POST", "/v1/queue/fetch?name="+logName(0), nil)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(answer, &page); err != nil || len(page.Messages) != 1 {
			return nil, fmt.Errorf("got %q, want one message", answer)
		}
		_, err = client.do("POST", "/v1/queue/ack?name="+logName(0)+"&receipt="+page.Messages[0].Receipt, nil)
		return page.Messages[0].Payload, err
	}, err
})

var gosolAppendTask = appending(func(ctx context.Context, t *trial, _ int64) (call, error) {
	client, err := connectBy[*gosolClient](ctx, t, gosolSystem{t.system, t.site.certificateFile()}.connect, t.site.address())
	if err == nil {
		err = client.open(gosol.Callbacks{}, func(error) {}) // a failure shows in the next send
	}
	return func(sequence int64) error {
		return gosol.SendPersistent(client.session, logName(0), gosol.TOPIC, smallPayload(sequence))
	}, err
})

var bufferedAddTask = &task{
	prepare: func(context.Context, *trial, int64) error { return nil },
	open: func(ctx context.Context, t *trial, _ int64) (call, error) {
		client, err := connectBy[*siqClient](ctx, t, t.site.security.connectSiq, t.site.webAddress())
		return func(sequence int64) error {
			client.queue(fmt.Appendf(nil, `{"topic":"ADD","queue":"%s","producerId":"p","message":"%s","ackId":%d}`,
				logName(0), base64.StdEncoding.EncodeToString(smallPayload(sequence)), sequence))
			err := client.flush()
			if err == nil {
				_, err = client.receive(`{"topic":"ID"`)
			}
			return err
		}, err
	},
	check: func(ctx context.Context, t *trial, _, requests int64) error {
		client, err := connect[queueClient](ctx, t)
		if err != nil {
			return err
		}
		return awaitUnsettled(ctx, client, 0, requests)
	},
}

// reporting is lockstep for the job ports. Its stock is the number of jobs.
type reporting struct{ lockstep }

func (reporting) needsJobPorts() {}

// reportTask opens a connection for each report, as that port's protocol has it.
var reportTask = &task{
	prepare: func(context.Context, *trial, int64) error { return nil },
	open: func(ctx context.Context, t *trial, jobs int64) (call, error) {
		client, err := connect[sluiceClient](ctx, t)
		if err != nil {
			return nil, err
		}
		status, err := client.Status(ctx)
		if err != nil {
			return nil, err
		}
		address := net.JoinHostPort(loopback, strconv.Itoa(status.JobPorts.TCPPort))
		return func(sequence int64) error {
			socket, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			defer socket.Close()
			if _, err := socket.Write(append(appendReport(nil, sequence%jobs, sequence), '\n')); err != nil {
				return err
			}
			answer, err := io.ReadAll(socket)
			if err == nil && !bytes.HasPrefix(answer, []byte(`{"ok"`)) {
				return fmt.Errorf("report %d was answered with %q", sequence, answer)
			}
			return err
		}, nil
	},
}

// oneConnectionEach is the same on Redis: it connects for each XADD.
var oneConnectionEach = appending(func(ctx context.Context, t *trial, _ int64) (call, error) {
	client, err := connect[respClient](ctx, t)
	return func(int64) error {
		socket, err := net.Dial("tcp", t.site.address())
		if err != nil {
			return err
		}
		defer socket.Close()
		if _, err := io.WriteString(socket, respCommand(client.appendCommand(textPayload)...)); err != nil {
			return err
		}
		_, err = socket.Read(make([]byte, 64))
		return err
	}, err
})
