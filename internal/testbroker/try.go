package testbroker

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// FreeTryPort returns a port that is free with all that `cluster try` takes beside it. They are below
// those that the system hands out.
func FreeTryPort(t testing.TB) int {
	isFree := func(first int) bool {
		for _, offset := range []int{0, 1, 2, 100, 101, 102} {
			listener, err := net.Listen("tcp", fmt.Sprint("localhost:", first+offset))
			if err != nil {
				return false
			}
			listener.Close()
		}
		return true
	}
	for range 100 {
		if first := 10_000 + rand.N(10_000); isFree(first) {
			return first
		}
	}
	t.Fatal("no ports are free")
	return 0
}
