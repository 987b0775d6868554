package cli

import "github.com/spf13/cobra"

func (a *app) accountCommands() []*cobra.Command { return nil }
