package state

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/disk"
)

func TestANewerFormatIsRefusedByName(t *testing.T) {
	d := disk.NewMemory(1 << 20)
	record, _ := encode(0, Changes{"key": []byte("value")}, nil, 0)
	binary.LittleEndian.PutUint32(record[8:], version+1)
	binary.LittleEndian.PutUint32(record[12:], checksum(0, record))
	if err := disk.WriteFile(d, FileName, record); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(d); err == nil || !strings.Contains(err.Error(), "file state has format version 2") {
		t.Fatalf("got %v", err)
	}
}
