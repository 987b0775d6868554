package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
)

// writeCorners prints one table, with the widest gap first.
func writeCorners(out io.Writer, s settings, m results) {
	gap := func(r row) float64 { ratio, _, _ := m.ratio(r); return ratio }
	rows := slices.SortedStableFunc(slices.Values(s.rows), func(a, b row) int { return cmp.Compare(gap(a), gap(b)) })
	writeTitles(out, []string{"Median", sluiceName, "Best peer", "Ratio", "At ten times the size", "Peak memory"})
	for _, r := range rows {
		ours, large := m.summary(r, sluiceName), summarize(m[cell{r.tenfold, sluiceName}])
		cells := []string{r.title, r.unit.show(ours), "", "", r.unit.show(large), residentBytes.format(float64(max(ours.peakBytes, large.peakBytes)))}
		best := 0.0
		for _, peer := range r.peers {
			if theirs := m.summary(r, peer); theirs.failed {
				cells[2] = peer + " " + r.unit.show(theirs)
				break
			} else if theirs.median > best {
				best, cells[2] = theirs.median, "`"+peer+"` "+r.unit.show(theirs)
			}
		}
		if ratio, known, _ := m.ratio(r); known {
			cells[3] = quotientCell(ratio, 1)
		}
		if ours.valid && large.valid {
			cells[4] = quotientCell(large.median/ours.median, minTenfold)
		}
		writeLine(out, cells)
	}
}

// quotientCell is bold below least.
func quotientCell(quotient, least float64) string {
	text := fmt.Sprintf("%.2f×", math.Floor(quotient*100)/100)
	if quotient < least {
		return "**" + text + "**"
	}
	return text
}
