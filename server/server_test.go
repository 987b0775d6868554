package server

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, options Options) *Server {
	t.Helper()
	s, err := Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil || s.Err() != nil {
			t.Error(err, s.Err())
		}
	})
	return s
}

func expectAnswers(t *testing.T, addr, commands, want string) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	conn.SetDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.WriteString(conn, commands+"EXIT\n"); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(conn); err != nil || string(got) != want+"+OK\r\n" {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestDataSurvivesARestartAndIsLocked(t *testing.T) {
	options := Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0"}
	first := start(t, options)
	expectAnswers(t, first.Addr(), "PUSH a kept\n", ":0\r\n")
	if _, err := Start(options); err == nil {
		t.Fatal("two servers share one folder")
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	expectAnswers(t, start(t, options).Addr(), "PICK a 0\nPUSH a next\n", "+kept\r\n:1\r\n")
}

func TestFailedStartLeavesTheFolderFree(t *testing.T) {
	taken := start(t, Options{Memory: true, Listen: "127.0.0.1:0"}).Addr()
	folder := t.TempDir()
	for want, options := range map[string]Options{
		taken:                            {DataDir: folder, Listen: taken},
		"write HOST:PORT":                {DataDir: folder, Listen: "22123"},
		"choose memory or a data folder": {DataDir: folder, Memory: true},
	} {
		if _, err := Start(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	start(t, Options{DataDir: folder, Listen: "127.0.0.1:0"})
}

func TestLocalhostIsEveryLoopbackAddress(t *testing.T) {
	var log bytes.Buffer
	s := start(t, Options{Memory: true, Listen: "localhost:0", Logger: slog.New(slog.NewTextHandler(&log, nil))})
	_, port, _ := net.SplitHostPort(s.Addr())
	expectAnswers(t, "127.0.0.1:"+port, "WRONG\n", "-ERR unknown command \"WRONG\"; HELP lists the commands\r\n")
	if probe, err := net.Listen("tcp", "[::1]:0"); err == nil {
		probe.Close()
		expectAnswers(t, "[::1]:"+port, "PING\n", "+PONG\r\n")
	} else {
		t.Log("this machine has no IPv6 loopback address")
	}
	if err := s.Close(); err != nil || strings.Contains(log.String(), "WARN") || strings.Contains(log.String(), "WRONG") {
		t.Errorf("got %v and the log %s", err, log.String())
	}
}
