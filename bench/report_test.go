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
		{"a peer not installed", perSecond, rounds(9), rounds(1), []sample{{err: errNotInstalled}}, []string{"9.00×", "4×", "met"}},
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

func TestJudgeAgainstBaseline(t *testing.T) {
	w, baseline := drain{messages: 2}, drain{messages: 1}
	for _, c := range []struct {
		minRatio, maxRatio float64
		ours, base         sample
		want               []string
	}{
		{0.8, 0, sample{value: 9}, sample{value: 10}, []string{"0.90× its own 10.0 s", "at least 0.8×", "met"}},
		{0.8, 0, sample{value: 7.999}, sample{value: 10}, []string{"0.79× its own 10.0 s", "at least 0.8×", "**missed**"}},
		{0, 1.5, sample{value: 12.5}, sample{value: 10}, []string{"1.25× its own 10.0 s", "under 1.5×", "met"}},
		{0, 1.5, sample{value: 15.001}, sample{value: 10}, []string{"1.51× its own 10.0 s", "under 1.5×", "**missed**"}},
		{0.8, 0, sample{value: 9}, sample{err: errors.New("lost a message")}, []string{"**failed**", "at least 0.8×", "not judged"}},
	} {
		r := row{unit: seconds, workload: w, baseline: baseline, minRatio: c.minRatio, maxRatio: c.maxRatio}
		m := results{{w, sluiceName}: {c.ours}, {baseline, sluiceName}: {c.base}}
		if got := m.judge(r); !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestJudgeVariants(t *testing.T) {
	w := replay{}
	for _, c := range []struct {
		unit   unit
		system string
		value  float64
		want   string
	}{
		{perSecond, usersName, 90, "90%"},
		{perSecond, usersName, 89.9, "89%, **missed**"},
		{perSecond, tlsName, 50, "50%"},
		{seconds, usersName, 200, "50%, **missed**"},
		{perSecond, earlierName, 125, "80%, **missed**"},
		{seconds, earlierName, 125, "125%"},
	} {
		m := results{{w, sluiceName}: {{value: 100}}, {w, c.system}: {{value: c.value}}}
		if got := m.judgeVariant(row{unit: c.unit, workload: w}, c.system); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
