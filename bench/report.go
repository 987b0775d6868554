package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

type unit int

const (
	perSecond unit = iota // the only one where more is better
	seconds
	residentBytes
	lostMessages // whose target is none, in any round
)

func (u unit) format(value float64) string {
	switch {
	case u == lostMessages:
		return fmt.Sprintf("%.0f lost", value)
	case u == residentBytes:
		return fmt.Sprintf("%.0f MB", value/megabyte)
	case u == perSecond && value >= 1e5:
		return threeDigits(value/1e6) + " M/s"
	case u == perSecond && value < 1e3:
		return threeDigits(value) + "/s"
	case u == perSecond:
		return threeDigits(value/1e3) + " k/s"
	case value >= 1:
		return threeDigits(value) + " s"
	case value >= 1e-3:
		return threeDigits(value*1e3) + " ms"
	}
	return threeDigits(value*1e6) + " µs"
}

func threeDigits(value float64) string {
	decimals := 0
	for limit := 100.0; value < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// describeRun names the machine and the versions. It also finds the missing programs before any trial.
func describeRun(ctx context.Context, s *settings) (string, error) {
	var versions []string
	for _, sys := range s.systems {
		version, err := sys.version(ctx)
		if errors.Is(err, errNotInstalled) {
			s.missing, version = append(s.missing, sys.name()), sys.name()+" is not installed"
		} else if err != nil {
			return "", fmt.Errorf("cannot run %s, which `make bench` provides: %w", sys.name(), err)
		}
		versions = append(versions, version)
	}
	heading := fmt.Sprintf("Rounds: %d. Cores: %d, %s. Load built with %s.\n%s.",
		s.rounds, runtime.NumCPU(), processorName(), runtime.Version(), strings.Join(slices.Compact(versions), "; "))
	if s.scale != 1 {
		heading += fmt.Sprintf("\n\n**Scale %v: the targets apply at scale 1.**", s.scale)
	}
	return heading, nil
}

// A summary condenses the rounds of one cell. One failed round spoils it.
type summary struct {
	median, lowest, highest float64
	peakBytes               int64
	valid, failed, missing  bool
}

func summarize(samples []sample) summary {
	var s summary
	var values []float64
	for _, one := range samples {
		if errors.Is(one.err, errNotInstalled) {
			return summary{missing: true}
		} else if one.err != nil {
			return summary{failed: true}
		}
		values = append(values, one.value)
		s.peakBytes = max(s.peakBytes, one.peakBytes)
	}
	if n := len(values); n > 0 {
		slices.Sort(values)
		s.valid, s.median, s.lowest, s.highest = true, (values[(n-1)/2]+values[n/2])/2, values[0], values[n-1]
	}
	return s
}

func (m results) summary(r row, system string) summary {
	return summarize(m[cell{r.workloadFor(system), system}])
}

// ratio is how many times better Sluice is than the best peer. It is complete if every installed peer
// of the row was measured.
func (m results) ratio(r row) (ratio float64, known, complete bool) {
	ours := m.summary(r, sluiceName)
	ratio, complete = math.Inf(1), ours.valid
	for _, peer := range r.peers {
		theirs := m.summary(r, peer)
		switch {
		case theirs.missing:
		case !ours.valid || !theirs.valid:
			complete = false
		case r.unit == perSecond:
			ratio, known = min(ratio, ours.median/theirs.median), true
		default:
			ratio, known = min(ratio, theirs.median/ours.median), true
		}
	}
	return ratio, known, complete
}

// judge returns the cells for ratio, target and verdict.
func (m results) judge(r row) []string {
	if r.baseline != nil {
		return m.judgeAgainstBaseline(r)
	}
	var shown, target, result string
	ratio, known, complete := m.ratio(r)
	if known {
		// Rounded down, so that a near miss does not read as the target.
		shown = fmt.Sprintf("%.2f×", math.Floor(ratio*100)/100)
	}
	switch ours := m.summary(r, sluiceName); {
	case r.minRatio > 0:
		target, result = fmt.Sprintf("%v×", r.minRatio), verdict(complete, ratio >= r.minRatio)
	case r.unit == lostMessages:
		target, result = "none lost", verdict(ours.valid, ours.highest == 0)
	case r.maxValue > 0:
		target, result = "under "+r.unit.format(r.maxValue), verdict(ours.valid, ours.median < r.maxValue)
	}
	return []string{shown, target, result}
}

// judgeAgainstBaseline divides Sluice's figure by its figure for another workload.
func (m results) judgeAgainstBaseline(r row) []string {
	ours, base := m.summary(r, sluiceName), summarize(m[cell{r.baseline, sluiceName}])
	measured, quotient := ours.valid && base.valid, ours.median/base.median
	// Rounded towards a miss, so that a near one does not read as the target.
	target, met, round := fmt.Sprintf("at least %v×", r.minRatio), quotient >= r.minRatio, math.Floor
	if r.maxRatio > 0 {
		target, met, round = fmt.Sprintf("under %v×", r.maxRatio), quotient < r.maxRatio, math.Ceil
	}
	var shown string
	if measured {
		shown = fmt.Sprintf("%.2f× its own %s", round(quotient*100)/100, r.unit.format(base.median))
	} else if base.failed {
		shown = "**failed**"
	}
	if r.minRatio == 0 && r.maxRatio == 0 {
		return []string{shown, "", ""}
	}
	return []string{shown, target, verdict(measured, met)}
}

// judgeVariant returns how much of its speed Sluice keeps with users or TLS, or since an earlier build.
// TLS has no target.
func (m results) judgeVariant(r row, system string) string {
	now, before := m.summary(r, system), m.summary(r, sluiceName)
	if system == earlierName {
		now, before = before, now
	}
	kept := now.median / before.median
	switch {
	case !now.valid || !before.valid || r.unit == residentBytes || r.unit == lostMessages:
		return ""
	case r.unit == seconds:
		kept = 1 / kept
	}
	if kept < minKept && system != tlsName {
		return fmt.Sprintf("%.0f%%, **missed**", math.Floor(kept*100))
	}
	return fmt.Sprintf("%.0f%%", math.Floor(kept*100))
}

func verdict(measured, met bool) string {
	switch {
	case !measured:
		return "not judged"
	case met:
		return "met"
	}
	return "**missed**"
}

// show returns the median, or why there is none.
func (u unit) show(s summary) string {
	switch {
	case s.valid:
		return u.format(s.median)
	case s.failed:
		return "**failed**"
	case s.missing:
		return errNotInstalled.Error()
	}
	return ""
}

func writeLine(out io.Writer, cells []string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
}

func writeTitles(out io.Writer, titles []string) {
	writeLine(out, titles)
	writeLine(out, slices.Repeat([]string{"---"}, len(titles)))
}

func writeReport(out io.Writer, s settings, m results) {
	plain := slices.DeleteFunc(slices.Clone(s.systems), func(sys system) bool { return isVariant(sys.name()) })
	ours := slices.DeleteFunc(slices.Clone(s.systems), func(sys system) bool { return !isSluice(sys.name()) })
	table := func(caption string, systems []system, show func(row, summary) string, lastTitles []string, last func(row) []string) {
		titles := []string{caption}
		for _, sys := range systems {
			titles = append(titles, sys.name())
		}
		writeTitles(out, append(titles, lastTitles...))
		for _, r := range s.rows {
			cells := []string{r.title}
			for _, sys := range systems {
				if one := m.summary(r, sys.name()); one.valid {
					cells = append(cells, show(r, one))
				} else {
					cells = append(cells, r.unit.show(one))
				}
			}
			writeLine(out, append(cells, last(r)...))
		}
		fmt.Fprintln(out)
	}

	median := func(r row, one summary) string { return r.unit.format(one.median) }
	table("Median", plain, median, []string{"Against the best peer, or itself", "Target", "Result"}, m.judge)

	if len(ours) > 1 {
		captions := map[string]string{usersName: "Kept with users", tlsName: "Kept with TLS", earlierName: "Kept since the earlier build"}
		var titles []string
		for _, sys := range ours[1:] {
			titles = append(titles, captions[sys.name()])
		}
		table("Median, of variants", ours, median, titles, func(r row) (cells []string) {
			for _, sys := range ours[1:] {
				cells = append(cells, m.judgeVariant(r, sys.name()))
			}
			return cells
		})
	}

	table("Peak memory", s.systems, func(_ row, one summary) string { return residentBytes.format(float64(one.peakBytes)) },
		[]string{"Under " + residentBytes.format(maxLoadedBytes)}, func(r row) []string {
			ours := m.summary(r, sluiceName)
			return []string{verdict(ours.valid, ours.peakBytes < maxLoadedBytes)}
		})

	if s.rounds > 1 {
		table("Range over the rounds", s.systems, func(r row, one summary) string {
			return r.unit.format(one.lowest) + " to " + r.unit.format(one.highest)
		}, nil, func(row) []string { return nil })
	}
}
