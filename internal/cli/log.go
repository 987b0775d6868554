package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice"
)

func (a *app) logCommand() *cobra.Command {
	return group("log", "Write, read and manage durable logs",
		a.logCreateCommand(), a.logUpdateCommand(), a.logListCommand(), a.logInfoCommand(), a.logPushCommand(),
		a.logReadCommand(), a.logPurgeCommand(), a.logDeleteCommand(), a.logPositionCommand())
}

func retentionFlags(cmd *cobra.Command, config *sluice.LogConfig) {
	cmd.Flags().Var(durationValue(&config.MaxAge), "max-age", "remove messages older than this; 0 is no limit")
	cmd.Flags().Var(sizeValue(&config.MaxBytes), "max-bytes", "remove the oldest messages past this size; 0 is no limit")
	cmd.Flags().Var(countValue(&config.MaxCount), "max-count", "remove the oldest messages past this count; 0 is no limit")
}

func (a *app) logCreateCommand() *cobra.Command {
	var config sluice.LogConfig
	cmd := &cobra.Command{
		Use:   "create NAME [PATTERN...]",
		Short: "Make a log",
		Long: `Make a log, which stores the topic NAME and every topic that a pattern matches.
A pattern that starts with ! excludes topics. By default nothing is ever removed.`,
		Example: `  sluice log create orders 'orders/>' '!orders/test/>' --max-age 7d`,
		Args:    takes(unbounded, "NAME"),
	}
	retentionFlags(cmd, &config)
	cmd.Flags().BoolVar(&config.Memory, "memory", false, "keep the messages in memory only")
	return a.command(cmd, a.connected(func(ctx context.Context, client *sluice.Client, arguments []string) error {
		config.Name, config.Patterns = arguments[0], arguments[1:]
		err := client.CreateLog(ctx, config)
		if errors.Is(err, sluice.ErrExists) {
			return withHint(err, "`sluice log info %[1]s` shows it, and `sluice log update %[1]s` changes it", shellWord(config.Name))
		}
		return err
	}))
}

func (a *app) logUpdateCommand() *cobra.Command {
	var config sluice.LogConfig
	var change sluice.LogChange
	cmd := &cobra.Command{
		Use:               "update NAME [PATTERN...]",
		Short:             "Change a log's patterns or retention",
		Long:              "Change a log. Patterns replace the old ones, and what is not named stays as it is.",
		Example:           `  sluice log update orders --max-bytes 10GiB --max-age 0`,
		Args:              takes(unbounded, "NAME"),
		ValidArgsFunction: a.completeLog,
	}
	retentionFlags(cmd, &config)
	noPatterns := cmd.Flags().Bool("no-patterns", false, "remove all patterns")
	cmd.PreRunE = func(cmd *cobra.Command, arguments []string) error {
		if config.Patterns = arguments[1:]; *noPatterns && len(config.Patterns) > 0 {
			return usageError("give patterns or --no-patterns, not both")
		}
		change = sluice.LogChange{
			Patterns: pointerIf(*noPatterns || len(config.Patterns) > 0, config.Patterns),
			MaxAge:   pointerIf(cmd.Flags().Changed("max-age"), config.MaxAge),
			MaxBytes: pointerIf(cmd.Flags().Changed("max-bytes"), config.MaxBytes),
			MaxCount: pointerIf(cmd.Flags().Changed("max-count"), config.MaxCount),
		}
		if change == (sluice.LogChange{}) {
			return usageError("there is nothing to change: give patterns or a limit")
		}
		return nil
	}
	return a.command(cmd, a.connected(func(ctx context.Context, client *sluice.Client, arguments []string) error {
		return client.UpdateLog(ctx, arguments[0], change)
	}))
}

func pointerIf[T any](given bool, value T) *T {
	if !given {
		return nil
	}
	return &value
}

func (a *app) logPurgeCommand() *cobra.Command {
	var before int64
	cmd := &cobra.Command{
		Use:               "purge NAME (--all | --before OFFSET)",
		Short:             "Remove a log's messages, and keep the log",
		Args:              takes(0, "NAME"),
		ValidArgsFunction: a.completeLog,
	}
	all := cmd.Flags().Bool("all", false, "remove every message; offsets go on from where they were")
	cmd.Flags().Var(countValue(&before), "before", "remove the messages below this offset")
	cmd.MarkFlagsOneRequired("all", "before")
	cmd.MarkFlagsMutuallyExclusive("all", "before")
	return a.command(cmd, a.connected(func(ctx context.Context, client *sluice.Client, arguments []string) error {
		if *all {
			return client.PurgeLog(ctx, arguments[0])
		}
		return client.PurgeLogBefore(ctx, arguments[0], before)
	}))
}

func (a *app) logDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "delete NAME",
		Short:             "Remove a log with its messages and positions",
		SuggestFor:        []string{"rm", "remove"},
		Args:              takes(0, "NAME"),
		ValidArgsFunction: a.completeLog,
	}
	return a.command(cmd, a.connected(func(ctx context.Context, client *sluice.Client, arguments []string) error {
		return client.DeleteLog(ctx, arguments[0])
	}))
}
