package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"
)

// program is what --exec runs, with its arguments.
type program []string

var errNotStarted = errors.New("cannot run the program")

// splitProgram divides the arguments at "--". subject says what must come before it.
func splitProgram(cmd *cobra.Command, arguments []string, subject string) ([]string, program, error) {
	dash := cmd.ArgsLenAtDash()
	if dash < 1 || dash == len(arguments) {
		return nil, nil, usageError("--exec needs %s, then --, then a program", subject)
	}
	_, err := exec.LookPath(arguments[dash])
	return arguments[:dash], arguments[dash:], err
}

// run passes a message through standard input and the environment, never through a shell. It kills
// the program when ctx ends, or after a timeout other than 0.
func (p program) run(ctx context.Context, timeout time.Duration, input []byte, output io.Writer, variables ...string) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took more than %s", formatDuration(timeout)))
		defer cancel()
	}
	process := exec.CommandContext(ctx, p[0], p[1:]...)
	process.Stdin, process.Stdout, process.Stderr = bytes.NewReader(input), output, os.Stderr
	process.Env = append(os.Environ(), variables...)
	process.WaitDelay = time.Second // for children that it leaves holding its streams
	if err := process.Start(); err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", errNotStarted, err)
	}
	if err := process.Wait(); err != nil {
		return fmt.Errorf("%s: %w", p[0], cmp.Or(context.Cause(ctx), err))
	}
	return nil
}
