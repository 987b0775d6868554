package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/server"
)

const profileVariable = "SLUICE_CPU_PROFILE"

type serveFlags struct {
	server.Options
	messageBytes        int64
	logLevel, logFormat string
}

func (a *app) serveCommand() *cobra.Command {
	f := serveFlags{messageBytes: limit.DefaultMessageBytes}
	f.MemoryBytes, f.MemoryDiskBytes, f.IdleTimeout = limit.DefaultMemory, server.DefaultMemoryDiskBytes, time.Minute
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker",
		Long: `Run a broker. It logs to standard error.

SIGINT or SIGTERM finishes what is in flight and exits 0. A second signal exits
at once, which loses nothing that was acknowledged.`,
		Example: `  sluice serve --data /var/lib/sluice
  sluice serve --memory --listen localhost:0`,
		Args: takes(0),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.DataDir, "data", server.DefaultDataDir, "the `DIR` that holds the data; made if needed")
	flags.BoolVar(&f.Memory, "memory", false, "keep everything in memory, and lose it on exit")
	flags.StringVar(&f.Listen, "listen", server.DefaultListen, "the `HOST:PORT` for clients; port 0 picks a free one")
	flags.StringVar(&f.HTTP, "http", server.DefaultHTTP, "the `HOST:PORT` for HTTP and WebSocket; a free port if --listen has port 0")
	flags.StringArrayVar(&f.AllowOrigins, "allow-origin", nil, "let pages from this `ORIGIN` use the broker, as in https://app.example.com; repeatable")
	flags.StringArrayVar(&f.AllowHosts, "allow-host", nil, "let HTTP clients call the broker by this `NAME`; repeatable")
	flags.IntVar(&f.BatchSize, "batch-size", limit.DefaultBatchSize, "release `N` messages at a time from a buffered queue that is made by its first use")
	flags.Var(sizeValue(&f.messageBytes), "max-message-size", "the largest payload, up to "+formatSize(limit.MaxMessageBytes))
	flags.Var(sizeValue(&f.MemoryBytes), "memory-budget", "the memory for buffers")
	flags.Var(sizeValue(&f.MemoryDiskBytes), "memory-store", "how much a broker with --memory can store")
	flags.Var(durationValue(&f.IdleTimeout), "idle-timeout", "close silent connections that do not subscribe or consume; 0 never does")
	flags.BoolVar(&f.NoImplicit, "no-implicit", false, "make no log or queue on first use; refuse one that does not exist")
	choiceFlag(cmd, &f.logLevel, "log-level", "the least level to log", "info", "debug", "warn", "error")
	choiceFlag(cmd, &f.logFormat, "log-format", "the form of the log", "text", "json")
	cmd.MarkFlagsMutuallyExclusive("data", "memory")
	must(cmd.MarkFlagDirname("data"))
	return a.command(cmd, func(ctx context.Context, _ []string) error {
		switch {
		case flags.Changed("memory-store") && !f.Memory:
			return usageError("--memory-store applies only with --memory")
		case f.DataDir == "" || f.Listen == "" || f.HTTP == "":
			// An unset shell variable must not turn into the default.
			return usageError("--data, --listen and --http cannot be empty")
		case f.BatchSize < 1 || f.BatchSize > limit.BatchSize:
			return usageError("--batch-size must be from 1 to %d", limit.BatchSize)
		case f.messageBytes == 0 || f.MemoryBytes == 0 || f.MemoryDiskBytes == 0:
			return usageError("--max-message-size, --memory-budget and --memory-store cannot be 0")
		}
		options := f.options()
		if !flags.Changed("http") {
			options.HTTP = "" // the default depends on --listen
		}
		err := profiled(func() error { return serve(ctx, options) })
		if err != nil && f.logFormat == "json" {
			options.Logger.Error("exiting", "error", err)
			return errReported
		}
		return err
	})
}

func (f *serveFlags) options() server.Options {
	options := f.Options
	options.OnIdle = debug.FreeOSMemory // an idle runtime would keep its garbage for minutes
	options.MaxMessageBytes = int(min(f.messageBytes, math.MaxInt))
	if options.Memory {
		options.DataDir = ""
	}
	if options.IdleTimeout == 0 {
		options.IdleTimeout = -1
	}
	var level slog.Level
	must(level.UnmarshalText([]byte(f.logLevel)))
	if handling := (&slog.HandlerOptions{Level: level}); f.logFormat == "json" {
		options.Logger = slog.New(slog.NewJSONHandler(os.Stderr, handling))
	} else {
		options.Logger = slog.New(slog.NewTextHandler(os.Stderr, handling))
	}
	return options
}

func serve(ctx context.Context, options server.Options) error {
	began := time.Now()
	broker, err := server.Start(options)
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "listen" {
		return withHint(err, "if a broker is running there, use it or stop it; or choose another address with --listen, or for HTTP with --http")
	} else if err != nil {
		return err
	}
	storage := slog.String("data", options.DataDir)
	if options.Memory {
		storage = slog.Bool("memory", true)
	}
	options.Logger.Info("ready", "address", broker.Addr(), "http", broker.HTTPAddr(), storage, "version", currentVersion().Version,
		"took", time.Since(began).Round(time.Millisecond).String())

	select {
	case <-ctx.Done():
		options.Logger.Info("stopping; a second signal exits at once")
	case <-broker.Failed():
	}
	err = broker.Close()
	if failure := broker.Err(); failure != nil {
		return withHint(failure, "what was acknowledged before the disk failed is recovered at the next start")
	}
	if err == nil {
		options.Logger.Info("stopped")
	}
	return err
}

// profiled writes a CPU profile of run, if the environment asks for one.
func profiled(run func() error) error {
	path := os.Getenv(profileVariable)
	if path == "" {
		return run()
	}
	file, err := os.Create(path)
	if err == nil {
		defer file.Close()
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", profileVariable, err)
	}
	defer pprof.StopCPUProfile()
	return run()
}
