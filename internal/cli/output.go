package cli

import (
	"cmp"
	"context"
	"iter"
	"os"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice"
	"github.com/sluicemq/sluice/internal/cli/pipe"
)

// openOutput starts to write messages to standard output. The context that it returns also ends
// when that fails or loses its reader.
func openOutput(ctx context.Context, format pipe.Format) (*pipe.Output, context.Context) {
	format.Terminal = isTerminal(os.Stdout)
	return pipe.NewOutput(whileOutputIsRead(ctx), os.Stdout, format)
}

// whileOutputIsRead returns a context that also ends when standard output loses its reader.
func whileOutputIsRead(ctx context.Context) context.Context {
	ctx, stop := context.WithCancelCause(ctx)
	pipe.OnClose(os.Stdout, func() { stop(pipe.ErrReaderGone) })
	return ctx
}

// show writes all of the messages to standard output. read gets the output's context.
func show(ctx context.Context, format pipe.Format, read func(context.Context) iter.Seq2[sluice.Message, error]) (shown int64, err error) {
	output, ctx := openOutput(ctx, format)
	for m, failed := range read(ctx) {
		if err = failed; err == nil {
			err = output.Write(&m)
		}
		if err != nil {
			break
		}
		shown++
	}
	return shown, cmp.Or(causeOf(ctx, err), output.Close())
}

// formatFlags adds the flags of every command that shows messages.
func formatFlags(cmd *cobra.Command, format *pipe.Format) {
	cmd.Flags().BoolVar(&format.JSON, "json", false, "write JSON Lines, with all that each message carries")
	cmd.Flags().BoolVarP(&format.Verbose, "verbose", "v", false, "show each message's time, topic and headers")
	cmd.Flags().BoolVar(&format.Raw, "raw", false, "write no newline after a payload")
	cmd.MarkFlagsMutuallyExclusive("json", "verbose", "raw")
}

// syncOutput makes what has been written survive a power cut, if standard output is a file.
func syncOutput() error {
	if _, toFile := regularSize(os.Stdout); toFile {
		return os.Stdout.Sync()
	}
	return nil
}
