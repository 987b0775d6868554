package cli

import "github.com/spf13/cobra"

func (a *app) jobCommands() []*cobra.Command { return nil }
