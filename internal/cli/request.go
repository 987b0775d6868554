package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice"
	"github.com/sluicemq/sluice/internal/cli/pipe"
)

func (a *app) requestCommand() *cobra.Command {
	var f messageFlags
	var format pipe.Format
	timeout := 5 * time.Second
	cmd := &cobra.Command{
		Use:   "request TOPIC [MESSAGE]",
		Short: "Send a request, and show the reply",
		Long: `Send a request, and show the first reply. With no MESSAGE, all of standard input
is the request. If nobody listens, the command fails at once.`,
		Example: `  sluice request upper "make me loud"
  sluice request thumbnail --file photo.jpg --raw > small.jpg`,
		Args: takes(1, "TOPIC"),
	}
	f.add(cmd)
	formatFlags(cmd, &format)
	cmd.Flags().Var(durationValue(&timeout), "timeout", "how long to wait for the reply")
	return a.command(cmd, a.connected(func(ctx context.Context, client *sluice.Client, arguments []string) error {
		topic := arguments[0]
		payload, err := a.requestPayload(ctx, client, f.file, arguments[1:])
		if err != nil {
			return err
		}
		attributes, _ := f.attributes() // checked before connecting
		waiting, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		reply, err := client.Request(waiting, topic, payload, attributes...)
		switch {
		case errors.Is(err, sluice.ErrNoRoute):
			return withHint(err, "`sluice sub %s --reply TEXT` would answer it", shellWord(topic))
		case errors.Is(err, sluice.ErrTimeout):
			return fmt.Errorf("the request to %q got no reply in %s; --timeout waits longer", topic, formatDuration(timeout))
		case err != nil:
			return err
		case reply.Header(errorHeader) != "":
			return fmt.Errorf("the responder failed: %s", pipe.Visible(reply.Header(errorHeader)))
		}
		output, _ := openOutput(ctx, format)
		return cmp.Or(output.Write(&reply), output.Close())
	}))
}

func (a *app) requestPayload(ctx context.Context, client *sluice.Client, file string, arguments []string) ([]byte, error) {
	if len(arguments) > 0 {
		return []byte(arguments[0]), nil
	}
	in, err := a.openInput(ctx, file)
	if err != nil {
		return nil, err
	}
	return pipe.ReadAll(in, client.MaxMessageBytes())
}
