//go:build unix

package main

import (
	"encoding/json"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestBenchLeavesNoFolder(t *testing.T) {
	dir := t.TempDir()
	lines := strings.Split(strings.TrimSpace(prepare(t, "", "bench", "--dir", dir, "--duration", "50ms", "--json").exits(0).stdout.String()), "\n")
	for _, line := range lines {
		var result struct{ Messages, Seconds float64 }
		if err := json.Unmarshal([]byte(line), &result); err != nil || len(lines) != 6 || result.Messages < 1 || result.Seconds <= 0 {
			t.Errorf("got %s, %v", line, err)
		}
	}
	interrupted := prepare(t, "", "bench", "--dir", dir, "--duration", "1m").start()
	interrupted.stderr.await(t, "measuring")
	interrupted.signal(syscall.SIGINT).exits(130)
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestBenchLeavesARunningBrokerAsItWas(t *testing.T) {
	b := serve(t, "--memory")
	b.run("bench", "--duration", "50ms").exits(0).stdout.await(t, `(?s)replay +[1-9].*consume and acknowledge +[1-9]`)
	b.run("log", "list", "--json").prints("")
	b.run("queue", "list", "--json").prints("")
	b.run("log", "create", "everything", ">").exits(0)
	b.run("bench").exits(1, "would fill it")
}
