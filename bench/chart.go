package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const (
	chartWidth   = 900
	chartTop     = 56
	lineHeight   = 19
	labelsEnd    = 440
	parityAt     = 530 // where a ratio of 1 is
	doublingSize = 46
)

// chart draws, as SVG, each row's ratio against its best peer. The scale is logarithmic, so that half
// as fast is as long a bar as twice as fast.
func chart(s settings, m results) []byte {
	rows := slices.DeleteFunc(slices.Clone(m.ordered(s)), func(r row) bool { _, known, _ := m.ratio(r); return !known })
	bottom := chartTop + len(rows)*lineHeight
	place := func(ratio float64) float64 { return parityAt + doublingSize*math.Log2(min(max(ratio, 0.26), 100)) }
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="22" font-size="15" text-anchor="middle">Sluice against the best peer: how many times better</text>
`, chartWidth, bottom+10, chartWidth/2)
	for _, tick := range []float64{0.5, 1, 2, 5, 10, 25, 100} {
		svg = fmt.Appendf(svg, `<path d="M%.0[1]f %[2]dV%[3]d" stroke="#ddd"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle" fill="#666">%[5]v×</text>`+"\n",
			place(tick), chartTop-4, bottom, chartTop-9, tick)
	}
	for i, r := range rows {
		ratio, _, _ := m.ratio(r)
		y, end, colour := chartTop+i*lineHeight, place(ratio), "#1f77b4"
		if ratio < 1 {
			colour = "#d95f02"
		}
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelsEnd, y+12, html.EscapeString(strings.ReplaceAll(r.title, "`", "")))
		svg = fmt.Appendf(svg, `<rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/>`, min(end, parityAt), y+1, math.Abs(end-parityAt), colour)
		svg = fmt.Appendf(svg, `<text x="%.0f" y="%d">%s</text>`+"\n", max(end, parityAt)+5, y+12, formatRatio(ratio))
	}
	return append(svg, "</svg>\n"...)
}
