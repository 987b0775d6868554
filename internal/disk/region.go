package disk

import (
	"unsafe"

	"github.com/sluicemq/sluice/internal/buffer"
)

const hugePage = 2 << 20

// Region is zeroed memory that is aligned for direct I/O. Its pages cost nothing until touched.
// Its one owner ends with Free, after which no slice of it may be used.
type Region struct {
	B    []byte
	free func()
}

// NewRegion returns a region of size bytes.
func NewRegion(size int) *Region {
	align := BlockSize
	if size >= hugePage {
		align = hugePage
	}
	pages, free := mapPages(size + align)
	if pages == nil {
		pages, free = make([]byte, size+align), func() {}
	}
	skip := int(-uintptr(unsafe.Pointer(&pages[0])) & uintptr(align-1))
	r := &Region{B: pages[skip : skip+size : skip+size], free: free}
	if align == hugePage {
		preferHugePages(r.B)
	}
	return r
}

// ChargeTo has budget, which may be nil, count the region until it is freed.
func (r *Region) ChargeTo(budget *buffer.Budget) *Region {
	if budget != nil {
		size, free := len(r.B), r.free
		budget.Take(size)
		r.free = func() {
			free()
			budget.Give(size)
		}
	}
	return r
}

// Free returns the memory. r may be nil.
func (r *Region) Free() {
	if r != nil && r.B != nil {
		r.B = nil
		r.free()
	}
}
