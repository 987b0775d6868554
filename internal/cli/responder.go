package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice"
)

// errorHeader marks a reply that says why there is no answer.
const errorHeader = "Sluice-Error"

// responder answers the requests that `sub` receives, with a fixed text or a program's output.
type responder struct {
	reply          string
	replies, execs bool
	program        []string
	timeout        time.Duration
}

func (r *responder) add(cmd *cobra.Command) {
	r.timeout = 30 * time.Second
	cmd.Flags().StringVar(&r.reply, "reply", "", "answer each request with `TEXT`")
	cmd.Flags().BoolVar(&r.execs, "exec", false, "answer each request with the output of the program after --, which reads the payload")
	cmd.Flags().Var(durationValue(&r.timeout), "exec-timeout", "how long the program may take")
	cmd.MarkFlagsMutuallyExclusive("reply", "exec")
}

// prepare takes the program from the arguments, and returns the others.
func (r *responder) prepare(cmd *cobra.Command, arguments []string) ([]string, error) {
	if r.replies = cmd.Flags().Changed("reply"); !r.execs {
		return arguments, nil
	}
	dash := cmd.ArgsLenAtDash()
	if dash < 1 || dash == len(arguments) {
		return nil, usageError("--exec needs a pattern, then --, then a program")
	}
	r.program = arguments[dash:]
	_, err := exec.LookPath(r.program[0])
	return arguments[:dash], err
}

// answer does nothing for a message that is not a request.
func (r *responder) answer(ctx context.Context, client *sluice.Client, m *sluice.Message) error {
	if !r.replies && !r.execs || m.ReplyTo() == "" {
		return nil
	}
	if r.replies {
		return client.Respond(ctx, *m, []byte(r.reply))
	}
	output, err := r.run(ctx, m, client.MaxMessageBytes())
	if err != nil {
		// The requester learns of the failure now, not by its timeout.
		return cmp.Or(client.Respond(ctx, *m, nil, sluice.Header(errorHeader, err.Error())), err)
	}
	return client.Respond(ctx, *m, output)
}

// run passes the message through standard input and the environment, never through a shell.
func (r *responder) run(ctx context.Context, m *sluice.Message, maxBytes int) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.timeout, fmt.Errorf("it took more than %s", formatDuration(r.timeout)))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	output := boundedBuffer{maxBytes: maxBytes, exceeded: stop}
	program := exec.CommandContext(ctx, r.program[0], r.program[1:]...)
	program.Stdin, program.Stdout, program.Stderr = bytes.NewReader(m.Payload), &output, os.Stderr
	program.Env = append(os.Environ(), "SLUICE_TOPIC="+m.Topic())
	program.WaitDelay = time.Second // for children that it leaves holding its output
	if err := program.Run(); err != nil {
		return nil, fmt.Errorf("%s: %w", r.program[0], cmp.Or(context.Cause(ctx), err))
	}
	return output.bytes, nil
}

type boundedBuffer struct {
	bytes    []byte
	maxBytes int
	exceeded func(error)
}

func (b *boundedBuffer) Write(more []byte) (int, error) {
	if len(b.bytes)+len(more) > b.maxBytes {
		err := fmt.Errorf("its output is over the limit of %d bytes", b.maxBytes)
		b.exceeded(err)
		return 0, err
	}
	b.bytes = append(b.bytes, more...)
	return len(more), nil
}
