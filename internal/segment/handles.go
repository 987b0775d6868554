package segment

import (
	"io/fs"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sluicemq/sluice/internal/disk"
)

const maxOpenFiles = 256

// handles keeps recently read files open. It is safe for concurrent use.
type handles struct {
	disk disk.Disk

	mu   sync.Mutex // covers open, each handle's users and each file's gone
	open *simplelru.LRU[*file, *handle]
}

type handle struct {
	disk.File
	users int // readers, and the cache itself; the last one closes the file
}

func newHandles(d disk.Disk) *handles {
	open, _ := simplelru.NewLRU(maxOpenFiles, func(_ *file, h *handle) { h.leave() })
	return &handles{disk: d, open: open}
}

func (h *handle) leave() {
	if h.users--; h.users == 0 {
		_ = h.Close() // it was only read
	}
}

func (hs *handles) acquire(f *file) (*handle, error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h, ok := hs.open.Get(f)
	if !ok {
		if f.gone {
			return nil, fs.ErrNotExist
		}
		opened, err := hs.disk.Open(f.id.name(), disk.Read)
		if err != nil {
			return nil, err
		}
		h = &handle{File: opened, users: 1}
		hs.open.Add(f, h)
	}
	h.users++
	return h, nil
}

func (hs *handles) release(h *handle) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h.leave()
}

// retire closes f for good, so that a late reader cannot hold on to its space.
func (hs *handles) retire(f *file) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	f.gone = true
	hs.open.Remove(f)
}
