package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice"
	"github.com/sluicemq/sluice/internal/cli/pipe"
)

const sendHelp = `

Each MESSAGE is one message. With none, each line of standard input is one.
The command waits for every acknowledgement, and stops at the first rejection.`

func (a *app) pubCommand() *cobra.Command {
	var f sendFlags
	cmd := &cobra.Command{
		Use:   "pub TOPIC [MESSAGE...]",
		Short: "Publish messages to a topic",
		Long:  "Publish to the subscriptions and logs that match a topic." + sendHelp,
		Example: `  sluice pub orders/eu/42 "42 pencils" -H source=shop
  tail -f app.log | sluice pub logs/app --direct
  sluice pub images/logo --file logo.png
  sluice pub --json < saved.jsonl`,
		Args: func(cmd *cobra.Command, arguments []string) error {
			if f.json { // each line can name its topic
				return nil
			}
			return takes(unbounded, "TOPIC")(cmd, arguments)
		},
	}
	f.add(cmd)
	cmd.Flags().BoolVar(&f.direct, "direct", false, "wait for no acknowledgement; a message that nothing matches is dropped")
	cmd.MarkFlagsMutuallyExclusive("direct", "atomic")
	return a.command(cmd, a.sendAction(&f))
}

func (a *app) logPushCommand() *cobra.Command {
	f := sendFlags{push: true}
	cmd := &cobra.Command{
		Use:   "push NAME [MESSAGE...]",
		Short: "Append messages to a log, which is made if needed",
		Long:  "Append to a log, which is made if needed." + sendHelp,
		Example: `  sluice log push orders "42 pencils"
  sluice log push orders < orders.txt`,
		Args:              takes(unbounded, "NAME"),
		ValidArgsFunction: a.completeLog,
	}
	f.add(cmd)
	return a.command(cmd, a.sendAction(&f))
}

// sendFlags are those of every command that sends many messages.
type sendFlags struct {
	messageFlags
	id                                string
	json, exact, atomic, direct, push bool
}

func (f *sendFlags) add(cmd *cobra.Command) {
	f.messageFlags.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.id, "id", "", "an idempotency `ID`, so that a repeat is stored once; line N gets ID/N")
	flags.BoolVar(&f.json, "json", false, "read JSON Lines, as sub and log read write them")
	flags.BoolVar(&f.exact, "exact", false, "keep empty lines, carriage returns and a byte order mark")
	flags.BoolVar(&f.atomic, "atomic", false, "store all of the messages or none")
	cmd.MarkFlagsMutuallyExclusive("json", "exact")
	cmd.PreRunE = func(cmd *cobra.Command, arguments []string) error {
		if f.file != "" && (f.json || f.exact) {
			return usageError("--file sends a file as one message; to send its lines, use < %s", shellWord(f.file))
		}
		return f.check(cmd, arguments)
	}
}

func (a *app) sendAction(f *sendFlags) action {
	return a.connected(func(ctx context.Context, client *sluice.Client, arguments []string) error {
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		s := &sender{flags: f, client: client, stop: stop}
		s.shared, _ = f.attributes() // checked before connecting
		if len(arguments) > 0 {
			s.topic, s.hasTopic, arguments = arguments[0], true, arguments[1:]
		}
		stopProgress := func() {}
		if len(arguments) > 0 {
			s.source = pipe.FromArguments(arguments, f.json)
		} else if in, err := a.openInput(ctx, f.file); err != nil {
			return err
		} else if f.file != "" {
			s.source = pipe.FromWhole(in, client.MaxMessageBytes())
		} else {
			s.source = pipe.FromLines(in, client.MaxMessageBytes(), f.exact, f.json)
			stopProgress = a.inputProgress(in, s.done.Load)
		}
		err := s.run(ctx)
		stopProgress()
		if err != nil {
			return s.explain(err)
		}
		a.note("%s", s.summary(false))
		return nil
	})
}

// explain adds how far the command got, and what would help.
func (s *sender) explain(err error) error {
	if !s.source.Single {
		err = withHint(err, "%s", s.summary(true))
	}
	switch {
	case errors.Is(err, sluice.ErrNoRoute) && s.hasTopic:
		return withHint(err, "to store it, use `sluice log push %[1]s`, or first `sluice log create %[1]s`\nto let it go unheard, add --direct", shellWord(s.topic))
	case errors.Is(err, sluice.ErrNoRoute):
		return withHint(err, "to store it, use `sluice log push NAME --json`, or first `sluice log create NAME PATTERN`")
	case errors.Is(err, pipe.ErrTooLong):
		return withHint(err, "the broker's --max-message-size sets the limit")
	}
	return err
}
