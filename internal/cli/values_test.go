package cli

import (
	"testing"
	"time"
)

func expectParsed[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := parse(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestSizes(t *testing.T) {
	expectParsed(t, parseSize, map[string]int64{"0": 0, "4096": 4096, "64 kib": 65536, "500MB": 500e6, "1.5GiB": 3 << 29},
		"", "-1", "1,5GB", "10EiB", "big")
}

func TestCounts(t *testing.T) {
	expectParsed(t, parseCount, map[string]int64{"0": 0, "010": 10, "1,000,000": 1e6, "1_000": 1000}, "", "-1", "1,5", "1.000", "0x10")
}

func TestDurations(t *testing.T) {
	expectParsed(t, parseDuration, map[string]time.Duration{"0": 0, "90s": 90 * time.Second, "7D": 7 * day, "1d 12h": 36 * time.Hour, "0.5d": 12 * time.Hour},
		"", "7", "-1s", "1d-1h", "1d5", "999999d", "99999d2000000h")
	for _, text := range []string{"7d", "36h", "1h30m", "10m", "1m30s", "30s", "10ms"} {
		if d, _ := parseDuration(text); formatDuration(d) != text {
			t.Errorf("%s is shown as %s", text, formatDuration(d))
		}
	}
}

func TestTimes(t *testing.T) {
	now := time.Date(2026, 3, 14, 12, 0, 0, 0, time.FixedZone("", 3600))
	inUTC := func(text string) (string, error) {
		at, err := parseTime(text, now)
		return at.UTC().Format("01-02 15:04:05.9"), err
	}
	expectParsed(t, inUTC, map[string]string{
		"2026-03-14":                "03-13 23:00:00",
		"2026-03-14 09:30":          "03-14 08:30:00",
		"2026-03-14t09:30:00.5z":    "03-14 09:30:00.5",
		"2026-03-14 09:30:00-02:00": "03-14 11:30:00",
		"15m":                       "03-14 10:45:00",
		"2d ago":                    "03-12 11:00:00",
	}, "", "01/02/2026", "1773480600", "2026-02-30")
}
