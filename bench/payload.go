package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

// A payload is its sequence number, then a stretch of noise that depends on the number.
// So a receiver can check every byte at the price of one comparison.
const (
	sequenceBytes = 8
	noiseStarts   = 4096
)

var noise = func() []byte {
	b := make([]byte, noiseStarts+maxMessageBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
}()

// mixedSizes are taken in turn. Nine in ten are under 512 bytes, and one in a hundred reaches up to 1 MiB.
var mixedSizes, meanMixedSize = func() (sizes [1009]int, mean int) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range sizes {
		most := 512
		if i%100 == 99 {
			most = mebibyte
		} else if i%10 == 9 {
			most = 16 * kibibyte
		}
		sizes[i] = sequenceBytes + random.IntN(most-sequenceBytes)
		mean += sizes[i]
	}
	return sizes, mean / len(sizes)
}()

func mixedSize(sequence int64) int { return mixedSizes[uint64(sequence)%uint64(len(mixedSizes))] }

// fillPayload overwrites payload with the message of that number and returns it.
func fillPayload(payload []byte, sequence int64) []byte {
	if len(payload) == 0 {
		return payload
	}
	binary.LittleEndian.PutUint64(payload, uint64(sequence))
	copy(payload[sequenceBytes:], noise[sequence%noiseStarts:])
	return payload
}

// parsePayload returns the number of an intact message.
func parsePayload(payload []byte, size int) (int64, error) {
	if len(payload) != size {
		return 0, fmt.Errorf("got a message of %d bytes, want %d", len(payload), size)
	}
	sequence := binary.LittleEndian.Uint64(payload)
	if !bytes.Equal(payload[sequenceBytes:], noise[sequence%noiseStarts:][:size-sequenceBytes]) {
		return 0, fmt.Errorf("message %d has the wrong content", sequence)
	}
	return int64(sequence), nil
}

func checkPayload(payload []byte, size int, want int64) error {
	if size == 0 && len(payload) == 0 {
		return nil
	}
	sequence, err := parsePayload(payload, size)
	if err == nil && sequence != want {
		return fmt.Errorf("got message %d, want %d: lost, repeated or out of order", sequence, want)
	}
	return err
}
