package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"syscall"
	"time"
)

const (
	stopTimeout     = time.Minute
	keptOutputBytes = 2000
)

// A process is a running broker. One goroutine waits for it, and closes exited.
type process struct {
	command *exec.Cmd
	started time.Time
	exited  chan struct{}

	// Valid once exited is closed.
	output outputTail
	err    error
}

func startProcess(command, environment []string) (*process, error) {
	p := &process{command: exec.Command(command[0], command[1:]...), exited: make(chan struct{})}
	p.command.Env = environment
	p.command.Stdout, p.command.Stderr = &p.output, &p.output
	p.command.SysProcAttr = endWithParent()
	p.started = time.Now()
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = p.command.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) pid() int { return p.command.Process.Pid }

// cpuTime is valid once the process has ended.
func (p *process) cpuTime() time.Duration {
	return p.command.ProcessState.UserTime() + p.command.ProcessState.SystemTime()
}

// end signals the process and waits for it, and then kills what it started. It is an error
// if the process had ended by itself, or does not take SIGTERM well.
func (p *process) end(signal syscall.Signal) error {
	// Erlang has helper processes, in sessions of their own.
	for _, helper := range descendants(p.pid()) {
		defer func() { _, _ = helper.Kill(), helper.Release() }() // most have ended by then
	}
	if err := p.command.Process.Signal(signal); err != nil {
		<-p.exited
		return p.failure("ended by itself")
	}
	overdue := time.AfterFunc(stopTimeout, func() { _ = p.command.Process.Kill() })
	defer overdue.Stop()
	<-p.exited
	if signal != syscall.SIGKILL && p.err != nil {
		return p.failure("did not stop cleanly")
	}
	return nil
}

func (p *process) failure(what string) error {
	return fmt.Errorf("%s %s (%v). Its last output:\n%s", p.command.Args[0], what, p.command.ProcessState, bytes.TrimSpace(p.output))
}

// outputTail keeps the end of what is written to it.
type outputTail []byte

func (o *outputTail) Write(data []byte) (int, error) {
	*o = append(*o, data...)
	*o = (*o)[max(0, len(*o)-keptOutputBytes):]
	return len(data), nil
}
