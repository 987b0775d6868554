// Package simdisk is a disk for tests, whose power can be cut at any call.
//
// The fault model: after a cut, whatever was synced is there. Of the unsynced writes, each 512-byte
// sector is independently there or not, so writes are torn and reordered. Each unsynced change to
// the names is independently there or not, and a rename is atomic. A failed sync loses the file's
// unsynced writes although reads still show them, as Linux does.
package simdisk

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/internal/disk"
)

const sector = 512

// The errors of injected faults.
var (
	ErrPowerCut   = errors.New("the power is cut")
	ErrSyncFailed = errors.New("the sync failed")
)

// Disk shows its user a disk.Memory, and tracks beside it what would survive a cut.
type Disk struct {
	*disk.Memory

	mu           sync.Mutex // held through every call that changes anything
	random       *rand.Rand
	names        map[string]*inode
	durableNames map[string]*inode
	renames      []rename // unsynced
	calls        int
	cutAt        int // the call at which the power goes; 0 for never
	failSync     bool
	skipSyncs    bool
}

// rename with no from is a creation, and with no to a removal.
type rename struct {
	from, to string
	inode    *inode
}

type inode struct {
	durable []byte
	changes []change // unsynced
}

// change with no data sets the size to offset.
type change struct {
	offset int64
	data   []byte
}

// New returns an empty disk whose faults follow from seed.
func New(seed uint64, capacityBytes int64) *Disk {
	return &Disk{
		Memory:       disk.NewMemory(capacityBytes),
		random:       rand.New(rand.NewPCG(seed, 0)),
		names:        map[string]*inode{},
		durableNames: map[string]*inode{},
	}
}

func (d *Disk) locked(do func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	do()
}

// CutAfter lets that many changing calls succeed. The next one and all after it fail.
func (d *Disk) CutAfter(calls int) { d.locked(func() { d.cutAt = d.calls + calls + 1 }) }

// FailNextSync makes one sync of a file fail.
func (d *Disk) FailNextSync() { d.locked(func() { d.failSync = true }) }

// SkipSyncs makes syncs of files do nothing, to show that a test can catch a missing one.
func (d *Disk) SkipSyncs() { d.locked(func() { d.skipSyncs = true }) }

// Reboot cuts the power now, if it is not cut yet, and returns a disk with what survived.
func (d *Disk) Reboot() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cutAt = -1
	_, capacity, _ := d.Space()
	// Lost removals can leave more than the capacity.
	names := maps.Clone(d.durableNames)
	survives := d.chance()
	for _, r := range d.renames {
		if survives() {
			r.apply(names)
		}
	}
	contents, used := map[string][]byte{}, int64(0)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		contents[name] = names[name].after(slices.Clone(names[name].durable), d.chance())
		used += int64(len(contents[name]))
	}
	next := New(d.random.Uint64(), max(capacity, used))
	for name, data := range contents {
		if err := disk.WriteFile(next.Memory, name, data); err != nil {
			panic(err)
		}
		next.names[name] = &inode{durable: data}
	}
	next.durableNames = maps.Clone(next.names)
	return next
}

// chance picks how much of something unsynced survives: none, all, or a part.
func (d *Disk) chance() func() bool {
	share := []float64{0, 0.5, 0.95, 1}[d.random.IntN(4)]
	return func() bool { return d.random.Float64() < share }
}

func (r rename) apply(names map[string]*inode) {
	if r.from != "" && names[r.from] != r.inode {
		return // the name that it moves never reached the disk
	}
	delete(names, r.from)
	if r.to != "" {
		names[r.to] = r.inode
	}
}

// after applies to data those of the unsynced changes that survive.
func (n *inode) after(data []byte, survives func() bool) []byte {
	extend := func(size int64) { data = append(data, make([]byte, max(int(size)-len(data), 0))...) }
	for _, c := range n.changes {
		if c.data == nil && survives() {
			extend(c.offset)
			data = data[:c.offset]
		}
		for offset, rest := c.offset, c.data; len(rest) > 0; {
			size := min(len(rest), sector-int(offset%sector))
			if survives() {
				extend(offset + int64(size))
				copy(data[offset:], rest[:size])
			}
			offset, rest = offset+int64(size), rest[size:]
		}
	}
	return data
}

// change runs one changing call, unless the power is cut.
func (d *Disk) change(call func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.calls++; d.cutAt != 0 && d.calls >= d.cutAt {
		return ErrPowerCut
	}
	return call()
}

func (d *Disk) renamed(r rename, err error) error {
	if err == nil {
		r.apply(d.names)
		d.renames = append(d.renames, r)
	}
	return err
}

// Open implements disk.Disk.
func (d *Disk) Open(name string, mode disk.Mode) (disk.File, error) {
	f := &file{disk: d, mode: mode}
	var err error
	if mode&disk.Create == 0 {
		d.locked(func() {
			f.inode = d.names[name]
			f.File, err = d.Memory.Open(name, mode)
		})
	} else {
		err = d.change(func() (err error) {
			f.inode = &inode{}
			f.File, err = d.Memory.Open(name, mode)
			return d.renamed(rename{to: name, inode: f.inode}, err)
		})
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Rename implements disk.Disk.
func (d *Disk) Rename(from, to string) error {
	return d.change(func() error { return d.renamed(rename{from, to, d.names[from]}, d.Memory.Rename(from, to)) })
}

// Remove implements disk.Disk.
func (d *Disk) Remove(name string) error {
	return d.change(func() error { return d.renamed(rename{from: name, inode: d.names[name]}, d.Memory.Remove(name)) })
}

// SyncNames implements disk.Disk.
func (d *Disk) SyncNames() error {
	return d.change(func() error {
		d.durableNames, d.renames = maps.Clone(d.names), nil
		return nil
	})
}

type file struct {
	disk.File
	disk  *Disk
	inode *inode
	mode  disk.Mode
}

func (f *file) checkAligned(b []byte, offset int64) {
	if f.mode&disk.Direct != 0 && (len(b)%disk.BlockSize != 0 || offset%disk.BlockSize != 0) {
		panic(fmt.Sprintf("direct I/O of %d bytes at %d is not aligned", len(b), offset))
	}
}

func (f *file) ReadAt(b []byte, offset int64) (int, error) {
	f.checkAligned(b, offset)
	return f.File.ReadAt(b, offset)
}

func (f *file) WriteAt(b []byte, offset int64) (n int, err error) {
	f.checkAligned(b, offset)
	err = f.disk.change(func() error {
		if n, err = f.File.WriteAt(b, offset); n > 0 {
			f.inode.changes = append(f.inode.changes, change{offset, slices.Clone(b[:n])})
		}
		return err
	})
	return n, err
}

func (f *file) Resize(size int64) error {
	return f.disk.change(func() error {
		err := f.File.Resize(size)
		if err == nil {
			f.inode.changes = append(f.inode.changes, change{offset: size})
		}
		return err
	})
}

func (f *file) Sync() error { return f.syncFrom(func(*inode) int { return 0 }) }

// WriteSynced is two calls, so that the power can go in between. It syncs no earlier write.
func (f *file) WriteSynced(b []byte, offset int64) error {
	if _, err := f.WriteAt(b, offset); err != nil {
		return err
	}
	return f.syncFrom(func(n *inode) int {
		for i, c := range n.changes { // what it overwrote cannot come back
			if c.data != nil && c.offset < offset+int64(len(b)) && offset < c.offset+int64(len(c.data)) {
				copy(n.changes[i].data[max(offset-c.offset, 0):], b[max(c.offset-offset, 0):])
			}
		}
		return len(n.changes) - 1
	})
}

// syncFrom makes the unsynced changes durable, from the one that first picks.
func (f *file) syncFrom(first func(*inode) int) error {
	return f.disk.change(func() error {
		n := f.inode
		switch {
		case f.disk.skipSyncs:
			return nil
		case f.disk.failSync:
			f.disk.failSync, n.changes = false, nil
			return ErrSyncFailed
		}
		at := first(n)
		n.durable = (&inode{changes: n.changes[at:]}).after(n.durable, func() bool { return true })
		n.changes = n.changes[:at]
		return nil
	})
}
