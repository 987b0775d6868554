package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// bypassCache turns on direct I/O. A file system without it refuses, and the file works as it is.
func bypassCache(f *os.File) { _, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT) }

func syncData(f *os.File) error {
	return repeatInterrupted("sync", f, func(fd int) error { return unix.Fdatasync(fd) })
}

// WriteSynced takes one system call, and on a device that can write through its cache, no flush.
func (f osFile) WriteSynced(b []byte, offset int64) error {
	for len(b) > 0 {
		n, err := unix.Pwritev2(int(f.Fd()), [][]byte{b}, offset, unix.RWF_DSYNC)
		switch {
		case errors.Is(err, errors.ErrUnsupported):
			return WriteThenSync(f, b, offset)
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return markFull(&os.PathError{Op: "write and sync", Path: f.Name(), Err: err})
		default:
			b, offset = b[n:], offset+int64(n)
		}
	}
	return nil
}

func claim(f *os.File, size int64) error {
	if size == 0 {
		return nil
	}
	err := repeatInterrupted("allocate", f, func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func repeatInterrupted(op string, f *os.File, call func(fd int) error) error {
	for {
		if err := call(int(f.Fd())); err == nil {
			return nil
		} else if !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: op, Path: f.Name(), Err: err}
		}
	}
}

// preferHugePages makes b physically contiguous where the kernel can. A direct write then takes a
// few device requests instead of one for every few hundred pages, which doubles its rate.
func preferHugePages(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }
