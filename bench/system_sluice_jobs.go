package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/coder/websocket"

	"github.com/sluicemq/sluice"
)

// A jobWorkload needs Sluice's job ports, which the other rows spare it.
type jobWorkload interface{ needsJobPorts() }

func jobName(job int64) string { return "job" + strconv.FormatInt(job, 10) }

// appendReport appends a report of about smallMessageBytes, whose every byte follows from the numbers.
func appendReport(dst []byte, job, sequence int64) []byte {
	dst = strconv.AppendInt(append(dst, `{"_uuid":"job`...), job, 10)
	dst = strconv.AppendInt(append(dst, `","step":`...), sequence, 10)
	dst = strconv.AppendInt(append(dst, `,"_progress":0.`...), sequence, 10)
	dst = strconv.AppendInt(append(dst, `,"_textarea":"step `...), sequence, 10)
	return append(dst, ` has converged; the residual is below the tolerance\n"}`...)
}

// jobPorts reaches the ports of a trial's broker. One goroutine sends.
type jobPorts struct {
	trial     *trial
	client    sluiceClient
	udp       net.Conn
	webSocket string
	report    []byte
}

func openJobPorts(ctx context.Context, t *trial) (*jobPorts, error) {
	client, err := connect[sluiceClient](ctx, t)
	if err != nil {
		return nil, err
	}
	status, err := client.Status(ctx)
	if err != nil {
		return nil, err
	}
	udp, err := net.Dial("udp", net.JoinHostPort(loopback, strconv.Itoa(status.JobPorts.UDPPort)))
	if err != nil {
		return nil, err
	}
	t.clients = append(t.clients, udp)
	return &jobPorts{trial: t, client: client, udp: udp, webSocket: net.JoinHostPort(loopback, strconv.Itoa(status.JobPorts.WebSocketPort))}, nil
}

func (p *jobPorts) send(job, sequence int64) error {
	p.report = appendReport(p.report[:0], job, sequence)
	_, err := p.udp.Write(p.report)
	return err
}

// figures returns how many datagrams the broker says it has stored, lost in the kernel, and dropped itself.
func (p *jobPorts) figures(ctx context.Context) (stored, kernel, dropped int64, err error) {
	err = p.client.manage(ctx, func(admin *sluice.Client) error {
		status, err := admin.Status(ctx)
		if err == nil {
			f := status.Node.Jobs
			stored, kernel, dropped = int64(f.Reports), int64(f.KernelDrops), int64(f.Invalid+f.TooLarge+f.Refused+f.Overflow)
		}
		return err
	})
	return stored, kernel, dropped, err
}

// watch makes the job, and watches it over WAMP on a socket of its own. It returns once that is in
// place. One goroutine then calls receive with the number of each intact report, and fail at the end.
func (p *jobPorts) watch(ctx context.Context, job int64, receive func(sequence int64), fail func(error)) error {
	if err := p.client.ReportJob(ctx, jobName(job), `{"_progress":0}`); err != nil {
		return err
	}
	socket, err := dialWebSocket(ctx, p.trial.site.security, p.webSocket)
	if err != nil {
		return err
	}
	p.trial.clients = append(p.trial.clients, socket)
	context.AfterFunc(ctx, func() { socket.Close() })
	var event bytes.Buffer
	read := func() error {
		_, message, err := socket.socket.Reader(context.Background())
		if event.Reset(); err == nil {
			_, err = event.ReadFrom(message)
		}
		return err
	}
	opening := fmt.Appendf(nil, `[8,%q,`, jobName(job))
	err = socket.socket.Write(ctx, websocket.MessageText, fmt.Appendf(nil, `[5,%q]`, jobName(job)))
	for err == nil && !bytes.HasPrefix(event.Bytes(), opening) { // the welcome, and then the state
		err = read()
	}
	if err != nil {
		return err
	}
	go func() {
		want, last := bytes.Clone(opening), int64(-1)
		for {
			if err := read(); err != nil {
				fail(err)
				return
			}
			_, digits, _ := bytes.Cut(event.Bytes(), []byte(`"step":`))
			digits, _, _ = bytes.Cut(digits, []byte(","))
			sequence, _ := strconv.ParseInt(string(digits), 10, 64)
			if want = append(appendReport(want[:len(opening)], job, sequence), ']'); sequence <= last || !bytes.Equal(event.Bytes(), want) {
				fail(fmt.Errorf("after report %d the watcher of %s got %.200q", last, jobName(job), event.Bytes()))
				return
			}
			last = sequence
			receive(sequence)
		}
	}()
	return nil
}

// streamReports sends count reports that compose appends, and returns once all are acknowledged.
func (c sluiceClient) streamReports(ctx context.Context, jobs, count int64, compose func(dst []byte, sequence int64) []byte) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stream := sluice.NewStream(c.Client, func(_ struct{}, _ sluice.Ack, err error) {
		if err != nil {
			fail(err)
		}
	})
	topics := make([]string, jobs)
	for job := range jobs {
		topics[job] = sluice.JobTopic(jobName(job))
	}
	var report []byte
	for sequence := range count {
		report = compose(report[:0], sequence)
		if err := stream.Publish(ctx, topics[sequence%jobs], report, struct{}{}); err != nil {
			return cause(ctx, err)
		}
	}
	return cause(ctx, stream.Flush(ctx))
}

func (c sluiceClient) countJobs(ctx context.Context) (count int64, err error) {
	err = c.manage(ctx, func(admin *sluice.Client) error {
		jobs, err := admin.Jobs(ctx)
		count = int64(len(jobs))
		return err
	})
	return count, err
}
