package memory

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// poll is how often the first in a line looks again, since giving memory back wakes nobody.
const poll = 5 * time.Millisecond

// A line is those who wait for one kind of memory. Turns go to the oldest and the newest by turns: so
// nobody starves, and a client that comes after a crowd that has stalled does not wait for all of it.
type line struct {
	mu      sync.Mutex // covers the rest
	waiters list.List  // of chan struct{}
	taken   bool       // somebody has the turn
	newest  bool       // who gets the next
}

// wait reports whether try succeeded before done was closed or patience ran out.
func (l *line) wait(done <-chan struct{}, patience time.Duration, try func() bool) bool {
	waiting, stop := context.WithTimeout(context.Background(), patience)
	defer stop()
	return l.waitWhile(waiting, done, try)
}

// waitWhile is wait with a context for its patience.
func (l *line) waitWhile(waiting context.Context, done <-chan struct{}, try func() bool) bool {
	turn := make(chan struct{}, 1)
	defer l.leave(l.join(turn))
	var again <-chan time.Time
	for {
		select {
		case <-turn:
		case <-again:
		case <-waiting.Done():
			return false
		case <-done:
			return false
		}
		if try() {
			return true
		}
		again = time.After(poll)
	}
}

func (l *line) busy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.taken
}

func (l *line) join(turn chan struct{}) *list.Element {
	l.mu.Lock()
	defer l.mu.Unlock()
	place := l.waiters.PushBack(turn)
	if !l.taken {
		l.passOn()
	}
	return place
}

func (l *line) leave(place *list.Element) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if hadTurn := place.Value == nil; hadTurn {
		l.passOn()
	} else {
		l.waiters.Remove(place)
	}
}

func (l *line) passOn() {
	next := l.waiters.Front()
	if l.newest = !l.newest; l.newest {
		next = l.waiters.Back()
	}
	if l.taken = next != nil; l.taken {
		l.waiters.Remove(next).(chan struct{}) <- struct{}{}
		next.Value = nil
	}
}
