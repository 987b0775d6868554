//go:build unix

package pipe

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// isClosed reports whether err says that the reader of a pipe has gone.
func isClosed(err error) bool { return errors.Is(err, unix.EPIPE) }

// OnClose calls closed when file is a pipe and its reader goes, so that `sluice sub t | head -1`
// ends without waiting for another message. The watch lasts as long as the process.
func OnClose(file *os.File, closed func()) {
	if info, err := file.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return
	}
	// With no events asked for, poll reports only errors and hang-ups.
	watch := []unix.PollFd{{Fd: int32(file.Fd())}}
	go func() {
		_, err := unix.Poll(watch, -1)
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Poll(watch, -1)
		}
		if err == nil && watch[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
			closed()
		}
	}()
}
