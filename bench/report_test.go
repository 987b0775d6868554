package main

import (
	"errors"
	"slices"
	"testing"
)

func TestJudge(t *testing.T) {
	rounds := func(values ...float64) (samples []sample) {
		for _, value := range values {
			samples = append(samples, sample{value: value})
		}
		return samples
	}
	failed := append(rounds(1), sample{err: errors.New("lost a message")})
	for _, c := range []struct {
		name                string
		unit                unit
		sluice, nats, redis []sample
		want                []string
	}{
		{"medians, against the faster peer", perSecond, rounds(1, 8, 90), rounds(1, 1, 9), rounds(2, 2, 2), []string{"4.00×", "4×", "met"}},
		{"a near miss", perSecond, rounds(3.999), rounds(1), rounds(1), []string{"3.99×", "4×", "**missed**"}},
		{"less time is better", seconds, rounds(1), rounds(3), rounds(9), []string{"3.00×", "4×", "**missed**"}},
		{"a peer left out", perSecond, rounds(9), rounds(1), nil, []string{"9.00×", "4×", "not judged"}},
		{"a peer failed", perSecond, rounds(9), rounds(1), failed, []string{"9.00×", "4×", "not judged"}},
		{"Sluice failed", perSecond, failed, rounds(1), rounds(1), []string{"", "4×", "not judged"}},
	} {
		w := replay{}
		r := row{unit: c.unit, workload: w, peers: []string{natsName, redisName}, minRatio: 4}
		m := results{{w, sluiceName}: c.sluice, {w, natsName}: c.nats, {w, redisName}: c.redis}
		if got := m.judge(r); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
