//go:build unix

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// These tests run the built binary against itself as the broker.
var binary string

const patience = 60 * time.Second

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "sluice-test-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // Only a temporary folder.
	binary = filepath.Join(dir, "sluice")
	build, _ := debug.ReadBuildInfo()
	race := slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if output, err := exec.Command("go", "build", fmt.Sprint("-race=", race), "-o", binary, ".").CombinedOutput(); err != nil {
		log.Panicf("%v: %s", err, output)
	}
	m.Run()
}

// capture is a stream that a test can look at while it is written.
type capture struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (c *capture) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(b)
}

func (c *capture) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}

// await returns the last group of pattern, once it matches.
func (c *capture) await(t *testing.T, pattern string) string {
	t.Helper()
	var match []string
	if !eventually(func() bool { match = regexp.MustCompile(pattern).FindStringSubmatch(c.String()); return match != nil }) {
		t.Fatalf("%q never came; got %.2000q", pattern, c)
	}
	return match[len(match)-1]
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}

type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr capture
	exited         chan struct{}
}

// prepare makes a process whose streams a test may change before start.
func prepare(t *testing.T, server string, arguments ...string) *process {
	p := &process{Cmd: exec.Command(binary, arguments...), t: t, exited: make(chan struct{})}
	p.Env = append(os.Environ(), "SLUICE_SERVER="+server, "TERM=xterm", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	p.Stdout, p.Stderr, p.WaitDelay = &p.stdout, &p.stderr, time.Second
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	check(p.t, p.Start())
	go func() {
		_ = p.Wait() // the status is in ProcessState
		close(p.exited)
	}()
	p.t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill() // it may have exited
	<-p.exited
}

func (p *process) with(stdin string) *process {
	p.Stdin = strings.NewReader(stdin)
	return p
}

func (p *process) signal(signal syscall.Signal) *process {
	p.t.Helper()
	check(p.t, p.Process.Signal(signal))
	return p
}

// exits starts the process if need be, and checks its status and parts of its standard error.
func (p *process) exits(status int, notes ...string) *process {
	p.t.Helper()
	if p.Process == nil {
		p.start()
	}
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%q did not exit: %s", p.Args[1:], &p.stderr)
	}
	if got := p.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("%q exited with %d, want %d: %s", p.Args[1:], got, status, &p.stderr)
	}
	for _, note := range notes {
		if !strings.Contains(p.stderr.String(), note) {
			p.t.Errorf("%q: no %q in %q", p.Args[1:], note, &p.stderr)
		}
	}
	return p
}

// prints checks for success and exactly that output.
func (p *process) prints(want string, notes ...string) {
	p.t.Helper()
	if got := p.exits(0, notes...).stdout.String(); got != want {
		p.t.Errorf("%q printed %d bytes, %.300q; want %d, %.300q", p.Args[1:], len(got), got, len(want), want)
	}
}

type broker struct {
	*process
	address string
}

func serve(t *testing.T, arguments ...string) *broker {
	t.Helper()
	p := prepare(t, "", append([]string{"serve", "--listen", "127.0.0.1:0"}, arguments...)...).start()
	return &broker{p, p.stderr.await(t, `ready.*?(127\.0\.0\.1:\d+)\D`)}
}

func (b *broker) run(arguments ...string) *process { return prepare(b.t, b.address, arguments...) }

func subscribed(p *process) *process {
	p.t.Helper()
	p.start().stderr.await(p.t, "subscribed")
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPipe(t *testing.T) (reader, writer *os.File) {
	t.Helper()
	reader, writer, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { _ = errors.Join(reader.Close(), writer.Close()) })
	return reader, writer
}

func write(t *testing.T, w io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(w, text)
	check(t, err)
}

// numbers returns the lines from first up to, but not including, end.
func numbers(first, end int) string {
	var text []byte
	for n := first; n < end; n++ {
		text = append(strconv.AppendInt(text, int64(n), 10), '\n')
	}
	return string(text)
}

// endlessNumbers reads as the lines 0, 1, 2 and so on.
type endlessNumbers struct{ next int }

func (e *endlessNumbers) Read(b []byte) (int, error) {
	first := e.next
	e.next += len(b) / 20
	return copy(b, numbers(first, e.next)), nil
}

func parseNumber(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.ReplaceAll(text, ",", ""))
	check(t, err)
	return n
}
