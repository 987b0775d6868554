package main

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"
)

func message(sequence int64) []byte { return fillPayload(make([]byte, smallMessageBytes), sequence) }

func TestAnyChangedByteIsFound(t *testing.T) {
	if err := checkPayload(message(7), smallMessageBytes, 7); err != nil {
		t.Fatal(err)
	}
	for i := range smallMessageBytes {
		payload := message(7)
		payload[i] ^= 0x80
		if checkPayload(payload, smallMessageBytes, 7) == nil {
			t.Errorf("a change in byte %d passed", i)
		}
	}
	if checkPayload(message(7)[:3], smallMessageBytes, 7) == nil {
		t.Error("a short message passed")
	}
}

// scriptedLog yields the messages with the given numbers, each at the offset of its number.
type scriptedLog struct {
	logClient
	sequences []int64
}

func (l scriptedLog) read(_ context.Context, _ int, _, _ int64, receive func(int64, []byte) error) error {
	for _, sequence := range l.sequences {
		if err := receive(sequence, message(sequence)); err != nil {
			return err
		}
	}
	return nil
}

func TestOnlyCompleteDeliveriesCount(t *testing.T) {
	for name, sequences := range map[string][]int64{
		"complete": {0, 1, 2}, "lost": {0, 2, 3}, "repeated": {0, 1, 1}, "swapped": {0, 2, 1}, "cut short": {0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			good := name == "complete"
			if err := readInOrder(t.Context(), scriptedLog{sequences: sequences}, 0, 3); (err == nil) != good {
				t.Errorf("reading a log: %v", err)
			}

			ctx, fail := context.WithCancelCause(t.Context())
			defer fail(nil)
			subscriber := newLiveSubscriber(smallMessageBytes, 1, fail)
			for _, sequence := range sequences {
				subscriber.receive(message(sequence))
			}
			if name == "cut short" {
				fail(context.DeadlineExceeded)
			}
			if err := subscriber.await(ctx, 3); (err == nil) != good {
				t.Errorf("subscribing: %v", err)
			}
		})
	}
}

func TestTallyTakesEachMessageOnceFromItsQueue(t *testing.T) {
	for name, byQueue := range map[string][2][]int64{
		"complete": {{2, 0}, {1, 3}}, "repeated": {{0, 2}, {1, 1}}, "wrong queue": {{0, 3}, {1, 2}},
		"cut short": {{0, 2}, {1}}, "not yet sent": {{0, 4}, {1, 3}}, "never sent": {{0, 2}, {1, 99}},
	} {
		var failure error
		count := newTally(layout{logs: 2}, 6, func(err error) { failure = err })
		for queue, sequences := range byQueue {
			for _, sequence := range sequences {
				r := count.addReceiver(queue)
				r.check(message(sequence))
				r.acknowledged.Add(1)
			}
		}
		if err := errors.Join(failure, count.verify(4)); (err == nil) != (name == "complete") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLayoutSharesAddUp(t *testing.T) {
	l := layout{logs: 3, topics: 3}
	if got := []int64{l.share(0, 7), l.share(1, 7), l.share(2, 7)}; !slices.Equal(got, []int64{3, 2, 2}) {
		t.Errorf("got %v", got)
	}
}

func TestStallCountsAgainstEveryMessageHeldUp(t *testing.T) {
	const stall = 100 * time.Millisecond
	plan := newSchedule(1000, stall)
	err := plan.follow(t.Context(), func(from, to int64) error {
		if from == 0 {
			time.Sleep(stall + stall/10) // through the warm-up and every due time
		}
		for sequence := from; sequence < to; sequence++ {
			plan.complete(sequence)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if median := plan.percentile(50); median < stall*4/10 {
		t.Errorf("the median is %v after a stall of %v", median, stall)
	}
}
