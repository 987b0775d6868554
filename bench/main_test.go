package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// This needs the programs that `make build peers` provides, with .tools/bin on PATH, as in `make test`.
// RabbitMQ is left out: only `make bench` installs it.
func TestEveryRowRunsOnEverySystem(t *testing.T) {
	// The system's temporary folder may be in memory, which the benchmark refuses.
	dir, err := os.MkdirTemp("../.tools", "test-data-")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	var report strings.Builder
	args := []string{"-sluice", "../bin/sluice", "-dir", dir, "-rounds", "1", "-scale", "0.002",
		"-node", "node/load.js", "-rabbitmq", filepath.Join(dir, "missing")}
	if err := run(t.Context(), args, &report, t.Output()); err != nil {
		t.Fatal(err)
	}
	for _, r := range allRows() {
		if !strings.Contains(report.String(), "| "+r.title+" |") {
			t.Errorf("row %s is missing", r.name)
		}
	}
	if strings.Contains(report.String(), "not judged") {
		t.Errorf("a target was not judged:\n%s", &report)
	}
	if !strings.Contains(report.String(), "| not installed |") {
		t.Errorf("the report does not say that RabbitMQ is missing:\n%s", &report)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-rows (":                      "-rows",
		"-rows nothing":                "no row",
		"-rows restart -systems redis": "no row",
		"-systems sluice,kafka":        `"kafka"`,
		"-rounds 0":                    "-rounds",
		"-scale NaN":                   "-scale",
		"live":                         "-rows",
	} {
		if _, err := parseFlags(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a mention of %s", args, err, want)
		}
	}
}
