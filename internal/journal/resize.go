package journal

import "errors"

// SetFileBytes sets the size of the files that follow the active one. It belongs to the building half.
func (j *Journal) SetFileBytes(size int) { j.fileBytes = size }

// ActiveBytes returns the size of the active file. It belongs to the building half.
func (j *Journal) ActiveBytes() int { return j.active.size }

// RemoveSpares gives back the disk space of the files that wait to be reused. Any goroutine may call it.
func (j *Journal) RemoveSpares() (err error) {
	for spare, ok := j.spares.takeFile(); ok; spare, ok = j.spares.takeFile() {
		err = errors.Join(err, j.writer.disk.Remove(Name(spare.generation)))
	}
	return err
}
