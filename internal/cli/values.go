package cli

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

// value is a flag whose text is trimmed and then read by parse.
type value[T comparable] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (v value[T]) Type() string { return v.kind }

func (v value[T]) Set(text string) (err error) {
	*v.target, err = v.parse(strings.TrimSpace(text))
	return err
}

// String is empty for the zero value, so that help shows no default for it.
func (v value[T]) String() string {
	var zero T
	if *v.target == zero {
		return ""
	}
	return v.format(*v.target)
}

func sizeValue(target *int64) value[int64] {
	return value[int64]{target, "SIZE", parseSize, formatSize}
}

func countValue(target *int64) value[int64] {
	return value[int64]{target, "N", parseCount, humanize.Comma}
}

func durationValue(target *time.Duration) value[time.Duration] {
	return value[time.Duration]{target, "DURATION", parseDuration, formatDuration}
}

func timeValue(target *time.Time) value[time.Time] {
	parse := func(text string) (time.Time, error) { return parseTime(text, time.Now()) }
	return value[time.Time]{target, "TIME", parse, formatTime}
}

// choiceFlag adds a flag that takes one of a few words, in any letter case. The first is the default.
func choiceFlag[T ~string](cmd *cobra.Command, target *T, name, usage string, choices ...string) {
	*target = T(choices[0])
	parse := func(text string) (T, error) {
		if text = strings.ToLower(text); slices.Contains(choices, text) {
			return T(text), nil
		}
		return "", fmt.Errorf("choose one of %s", strings.Join(choices, ", "))
	}
	usage += ": " + strings.Join(choices, ", ")
	cmd.Flags().Var(value[T]{target, "WORD", parse, func(t T) string { return string(t) }}, name, usage)
	must(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

func parseSize(text string) (int64, error) {
	// The library drops commas, which would read 1,5GB as 15 GB.
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, errors.New("write a size such as 4096, 64KiB, 500MB or 1.5GiB")
	}
	return int64(size), nil
}

func formatSize(size int64) string { return humanize.IBytes(uint64(max(size, 0))) }

var groupedDigits = regexp.MustCompile(`^\d{1,3}([,_]\d{3})+$`)

// parseCount is always decimal: the flag library would read 010 as 8.
func parseCount(text string) (int64, error) {
	if groupedDigits.MatchString(text) {
		text = strings.NewReplacer(",", "", "_", "").Replace(text)
	}
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil || count < 0 {
		return 0, errors.New("write a whole number, 0 or more")
	}
	return count, nil
}

const day = 24 * time.Hour

var leadingDays = regexp.MustCompile(`^(\d{1,5}(?:\.\d+)?)d(.*)$`)

// parseDuration takes Go's form, and days before it, as in 1d12h.
func parseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	var days float64
	if match := leadingDays.FindStringSubmatch(text); match != nil {
		days, _ = strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
		text = "0s" + match[2]
	}
	rest, err := time.ParseDuration(text)
	total := rest + time.Duration(days*float64(day))
	if err != nil || total < 0 {
		return 0, errors.New("write a duration with its unit, such as 500ms, 90s, 15m, 12h or 7d")
	}
	return total, nil
}

func formatDuration(d time.Duration) string {
	if d > 0 && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}

var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

// parseTime takes a date and time, which is local unless it names a zone, or a duration before now.
func parseTime(text string, now time.Time) (time.Time, error) {
	if ago, err := parseDuration(strings.TrimSuffix(strings.ToLower(text), "ago")); err == nil {
		return now.Add(-ago), nil
	}
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range timeLayouts {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New(`write a time such as 2026-03-14, "2026-03-14 09:30" or 2026-03-14T09:30:00Z, or an age such as 15m`)
}

func formatTime(at time.Time) string { return at.Local().Format(time.RFC3339) }

// counted writes a number with its noun, as in "1 message" and "12,000 messages".
func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}
