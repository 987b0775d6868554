package cli

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

type version struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// stamped is set by scripts/dist.sh.
var stamped string

// currentVersion is otherwise what the Go tool found: a release's tag, or one made from the commit.
func currentVersion() version {
	v := version{"(devel)", runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if stamped != "" {
		v.Version = stamped
	} else if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		v.Version = build.Main.Version
	}
	return v
}

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: takes(0)}
	asJSON := jsonFlag(cmd)
	return a.command(cmd, func(context.Context, []string) error {
		v := currentVersion()
		if *asJSON {
			return printJSON(v)
		}
		return printTable([][]string{{"sluice", v.Version, v.Go, v.Platform}})
	})
}
