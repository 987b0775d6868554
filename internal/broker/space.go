package broker

import (
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/disk"
	"github.com/sluicemq/sluice/internal/wire"
)

// Freeing space takes space: a settlement or a purge needs the journal, and then a checkpoint. So
// publishes are refused while a margin is still free, and a file holds a reserve in case something
// else takes that margin. Both are counted in journal files.
const (
	reserveName  = "reserve"
	reserveFiles = 3
	marginFiles  = maxClosedForPublish
	fullRetry    = 100 * time.Millisecond
)

var errDiskFull = wire.Errorf(wire.DiskFull, "the disk is full; publishing resumes when space is freed")

// space decides whether the disk can take another publish.
type space struct {
	// Broker.mu covers these.
	usable     int64 // free beyond the margin, when last measured; negative without the reserve
	unmeasured int64 // checkpointed since then
	promised   int64 // to messages that no checkpoint has written yet
	refusing   bool  // a publish was refused since the last checkpoint began

	reserveMu sync.Mutex // covers the rest, and is held through I/O
	reserved  bool
	lastFull  time.Time
}

func (s *space) refuse(bytes int64) *wire.Error {
	if s.promised+s.unmeasured+bytes > s.usable {
		s.refusing = true
		return errDiskFull
	}
	return nil
}

func (s *space) charge(bytes int64) { s.promised += bytes }

// measureSpace asks the disk, and takes the reserve again when there is room for it.
func (b *Broker) measureSpace() {
	s, fileBytes := &b.space, int64(b.options.JournalFileBytes)
	s.reserveMu.Lock()
	defer s.reserveMu.Unlock()
	b.mu.Lock()
	measured := s.unmeasured
	b.mu.Unlock()
	free, _, err := b.options.Disk.Space()
	if err != nil {
		b.options.Logger.Warn("cannot measure the free disk space", "error", err)
		return
	}
	usable := free - marginFiles*fileBytes
	if !s.reserved && time.Since(s.lastFull) > 2*fullRetry {
		var taken int64
		taken, s.reserved = takeReserve(b.options.Disk, reserveFiles*fileBytes, usable)
		usable -= taken
	}
	if !s.reserved {
		usable = -marginFiles * fileBytes
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	s.usable, s.unmeasured = usable, s.unmeasured-measured
}

// takeReserve brings the reserve to its size, and returns how much of usable that took.
func takeReserve(d disk.Disk, size, usable int64) (taken int64, ok bool) {
	f, err := d.Open(reserveName, disk.Write)
	if errors.Is(err, fs.ErrNotExist) && usable >= size {
		f, err = d.Open(reserveName, disk.Write|disk.Create)
	}
	if err != nil {
		return 0, false
	}
	defer f.Close()
	had, err := f.Size()
	if err != nil || size-had > max(usable, 0) {
		return 0, false
	}
	return size - had, f.Resize(size) == nil
}

// withSpace repeats a write for as long as the disk is full, first giving up the reserve. It gives
// up only when the broker closes.
func (b *Broker) withSpace(write func() error) error {
	for tries := 0; ; tries++ {
		err := write()
		if !errors.Is(err, disk.ErrFull) {
			return err
		}
		if tries == 0 {
			b.options.Logger.Error("a write found no room; it will be repeated", "error", err)
		}
		if b.dropReserve() {
			continue
		}
		select {
		case <-b.closing:
			return err
		case <-b.failed:
			return err
		case <-time.After(fullRetry):
		}
	}
}

func (b *Broker) dropReserve() (dropped bool) {
	s := &b.space
	s.reserveMu.Lock()
	defer s.reserveMu.Unlock()
	s.reserved, s.lastFull = false, time.Now()
	b.mu.Lock()
	s.usable = -marginFiles * int64(b.options.JournalFileBytes)
	b.mu.Unlock()
	return b.options.Disk.Remove(reserveName) == nil
}
