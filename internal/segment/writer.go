package segment

import (
	"errors"

	"github.com/sluicemq/sluice/internal/disk"
	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

const scratchBytes = 4 << 20

// fileWriter appends to one file by direct I/O. The first error sticks, and finish returns it.
type fileWriter struct {
	file    *file
	handle  disk.File
	pending []byte // not yet written; aligned, in the store's scratch region
	written int64
	err     error
}

func (s *Store) newWriter(f *file, name string, position int64) *fileWriter {
	if s.scratch == nil {
		s.scratch = disk.NewRegion(min(scratchBytes, int(s.sizes.segmentBytes)))
	}
	mode := disk.Write | disk.Direct
	if position == 0 {
		mode |= disk.Create
	}
	w := &fileWriter{file: f, pending: s.scratch.B[:0], written: disk.RoundUp(position)}
	w.handle, w.err = s.disk.Open(name, mode)
	return w
}

func (w *fileWriter) position() int64 { return w.written + int64(len(w.pending)) }

func (w *fileWriter) write(b []byte) {
	for len(b) > 0 {
		n := min(len(b), cap(w.pending)-len(w.pending))
		w.pending, b = append(w.pending, b[:n]...), b[n:]
		if len(w.pending) == cap(w.pending) {
			w.flush()
		}
	}
}

func (w *fileWriter) flush() {
	blocks := w.pending[:disk.RoundUp(len(w.pending))]
	clear(blocks[len(w.pending):])
	if w.err == nil && len(blocks) > 0 {
		_, w.err = w.handle.WriteAt(blocks, w.written)
	}
	w.pending, w.written = w.pending[:0], w.written+int64(len(blocks))
}

// finish syncs and closes the file.
func (w *fileWriter) finish() error {
	if w.flush(); w.err == nil {
		w.err = w.handle.Sync()
	}
	if w.handle == nil {
		return w.err
	}
	return errors.Join(w.err, w.handle.Close())
}

// builder gathers runs into the blocks and index of one extent.
type builder struct {
	index   index
	current block // not yet in the index; none while its count is 0
}

// note accounts for a run, given in two parts, that lies at position in the file.
func (b *builder) note(first uint64, position int64, run wire.Run, header []byte) {
	c := &b.current
	if c.count > 0 && (first != c.end() || position != c.position+int64(c.size) || c.size+run.Size() > limit.RunBytes) {
		b.endBlock()
	}
	if c.count == 0 {
		*c = block{first: first, position: position}
	}
	c.count += run.Count
	c.size += run.Size()
	c.recordBytes += len(run.Records)
	c.lastTime = run.Time
	c.sum = disk.Checksum(disk.Checksum(c.sum, header), run.Records)
}

func (b *builder) endBlock() {
	if b.current.count > 0 {
		b.index, b.current = b.index.add(b.current), block{}
	}
}

// copy writes what keep needs of a run that starts at id first.
func (b *builder) copy(w *fileWriter, header []byte, first uint64, run wire.Run, keep Ranges) {
	ids := Range{first, first + uint64(run.Count)}
	for _, wanted := range keep.touching(ids) {
		wanted = wanted.clip(ids)
		part := run.Slice(int(wanted.First-first), int(wanted.Len()))
		header = part.AppendHeader(header[:0])
		b.note(wanted.First, w.position(), part, header)
		w.write(header)
		w.write(part.Records)
		// Go on behind the part, so that many ranges in one run cost one pass over it.
		used := cap(run.Records) - cap(part.Records) + len(part.Records)
		run.Records, run.Count, first = run.Records[used:], int(ids.End-wanted.End), wanted.End
	}
}

// finish writes the index, and returns the extent, or nil if it holds nothing.
func (b *builder) finish(w *fileWriter, stream *Stream) *extent {
	if b.endBlock(); len(b.index) == 0 {
		return nil
	}
	last := b.index.at(b.index.len() - 1)
	e := &extent{
		Range: Range{b.index.at(0).first, last.end()}, stream: stream, file: w.file, lastTime: last.lastTime,
		indexPosition: w.position(), indexSize: len(b.index), indexSum: disk.Checksum(0, b.index),
	}
	for i := range b.index.len() {
		e.count += uint64(b.index.at(i).count)
		e.recordBytes += int64(b.index.at(i).recordBytes)
	}
	w.write(b.index)
	return e
}
