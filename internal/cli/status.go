package cli

import "github.com/spf13/cobra"

func (a *app) statusCommands() []*cobra.Command { return nil }
