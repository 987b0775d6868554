package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/cli/pipe"
)

// jsonFlag adds --json to a command that describes things.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "write JSON, one object on each line")
}

// printJSON writes each value on a line of standard output.
func printJSON[T any](values ...T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // patterns hold >
	for _, value := range values {
		if err := encoder.Encode(value); err != nil {
			return err
		}
	}
	return pipe.Write(os.Stdout, text.Bytes())
}

// printTable writes rows in columns to standard output.
func printTable(rows [][]string) error {
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, pipe.Visible(strings.Join(row, "\t")))
	}
	must(table.Flush())
	return pipe.Write(os.Stdout, text.Bytes())
}

// labelled returns a row for each line, with the label on the first.
func labelled(label string, lines []string) (rows [][]string) {
	for _, line := range lines {
		rows, label = append(rows, []string{label, line}), ""
	}
	return rows
}

// phrases collects the parts of a description that apply.
type phrases []string

func (p *phrases) add(applies bool, format string, arguments ...any) {
	if applies {
		*p = append(*p, fmt.Sprintf(format, arguments...))
	}
}

func (p phrases) String() string { return strings.Join(p, ", ") }
