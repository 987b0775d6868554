package cluster

import (
	"log/slog"

	"go.etcd.io/raft/v3"
)

// raftLogger keeps Raft's lines, which name replicas by number, at the debug level.
func raftLogger(logger *slog.Logger) raft.Logger {
	return &raft.DefaultLogger{Logger: slog.NewLogLogger(logger.Handler(), slog.LevelDebug)}
}
