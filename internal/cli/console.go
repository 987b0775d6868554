package cli

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/sluicemq/sluice/internal/cli/pipe"
)

const (
	progressInterval = 100 * time.Millisecond
	unknownTotal     = -1
)

// console is standard error: notes, warnings and one progress bar. It is safe for concurrent use.
type console struct {
	quiet bool

	mu  sync.Mutex // covers bar, and writing
	bar interface{ Clear() error }
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// regularSize returns the size of a file on disk, and false for a pipe, terminal or device.
func regularSize(file *os.File) (int64, bool) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	return info.Size(), true
}

// note tells of something that went as it should.
func (c *console) note(format string, arguments ...any) {
	if !c.quiet {
		c.print(fmt.Sprintf(format, arguments...))
	}
}

func (c *console) warn(format string, arguments ...any) {
	c.print("sluice: " + strings.ReplaceAll(fmt.Sprintf(format, arguments...), "\n", "\n  "))
}

func (c *console) print(text string) {
	var shown []byte
	for line := range strings.SplitSeq(text, "\n") {
		shown = append(pipe.AppendVisible(shown, []byte(line)), '\n')
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear()
	}
	_, _ = os.Stderr.Write(shown) // there is nowhere else to report a failure
}

// progress shows a bar until the function that it returns is called, if standard error is a
// terminal. It samples current, so the work itself pays for no drawing, and quick work shows none.
func (c *console) progress(label string, total int64, current func() int64, options ...progressbar.Option) (stop func()) {
	if c.quiet || total == 0 || !isTerminal(os.Stderr) || os.Getenv("TERM") == "dumb" {
		return func() {}
	}
	bar := progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetDescription(label),
		progressbar.OptionSetWidth(20),
		progressbar.OptionSetSpinnerChangeInterval(0), // otherwise it draws from a goroutine of its own
		progressbar.OptionClearOnFinish(),
	)...)
	stopDrawing := every(progressInterval, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.bar = bar
		_ = bar.Set64(current())
	})
	return func() {
		stopDrawing()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.bar != nil {
			_ = c.bar.Clear()
		}
		c.bar = nil
	}
}

// messageProgress is progress for a count of messages.
func (c *console) messageProgress(label string, total int64, current func() int64) (stop func()) {
	return c.progress(label, total, current,
		progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("msg"))
}

// every calls tick at an interval, until the function that it returns is called. That waits for
// a call in progress.
func every(interval time.Duration, tick func()) (stop func()) {
	var running sync.WaitGroup
	stopped := make(chan struct{})
	running.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				tick()
			case <-stopped:
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		running.Wait()
	})
}
