package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice"
)

func (a *app) logPositionCommand() *cobra.Command {
	return group("position", "Manage the positions that readers have saved in a log",
		a.positionListCommand(), a.positionSetCommand(), a.positionForgetCommand())
}

type position struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
	Behind int64  `json:"behind"`
}

func positionsOf(log sluice.LogInfo) []position {
	var all []position
	for _, name := range slices.Sorted(maps.Keys(log.Positions)) {
		all = append(all, position{name, log.Positions[name], max(log.Next-log.Positions[name], 0)})
	}
	return all
}

func (a *app) positionListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list NAME",
		Aliases:           []string{"ls"},
		Short:             "List a log's positions, and how far each is behind",
		Args:              takes(0, "NAME"),
		ValidArgsFunction: a.completeLog,
	}
	asJSON := jsonFlag(cmd)
	return a.command(cmd, a.connected(func(ctx context.Context, client *sluice.Client, arguments []string) error {
		log, err := client.LogInfo(ctx, arguments[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(positionsOf(log)...)
		}
		rows := [][]string{{"POSITION", "OFFSET", "BEHIND"}}
		for _, p := range positionsOf(log) {
			rows = append(rows, []string{p.Name, fmt.Sprint(p.Offset), humanize.Comma(p.Behind)})
		}
		return printTable(rows)
	}))
}

func (a *app) positionSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "set NAME POSITION OFFSET",
		Short:             "Put a position at the offset to read next, or at start or end",
		Example:           "  sluice log position set orders billing end",
		Args:              takes(0, "NAME", "POSITION", "OFFSET"),
		ValidArgsFunction: a.completeLogAndPosition,
	}
	return a.command(cmd, a.connected(func(ctx context.Context, client *sluice.Client, arguments []string) error {
		log, err := client.LogInfo(ctx, arguments[0])
		if err != nil {
			return err
		}
		word := strings.ToLower(strings.TrimSpace(arguments[2]))
		offset, named := map[string]int64{"start": log.First, "end": log.Next}[word]
		if !named {
			if offset, err = parseCount(word); err != nil {
				return usageError("the offset %q is not a whole number, start or end", arguments[2])
			}
		}
		return client.SavePosition(ctx, log.Name, arguments[1], offset)
	}))
}

func (a *app) positionForgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "forget NAME POSITION",
		Aliases:           []string{"delete"},
		Short:             "Remove a position",
		Args:              takes(0, "NAME", "POSITION"),
		ValidArgsFunction: a.completeLogAndPosition,
	}
	return a.command(cmd, a.connected(func(ctx context.Context, client *sluice.Client, arguments []string) error {
		return client.ForgetPosition(ctx, arguments[0], arguments[1])
	}))
}
