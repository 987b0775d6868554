package sink

// Waiter is a flow that can be woken. Its address is its identity.
type Waiter struct{ Wake func() }

// Waiters is the flows that found nothing to deliver. The owner's lock covers it.
type Waiters struct{ set map[*Waiter]struct{} }

// Add makes the next WakeAll wake w.
func (ws *Waiters) Add(w *Waiter) {
	if ws.set == nil {
		ws.set = map[*Waiter]struct{}{}
	}
	ws.set[w] = struct{}{}
}

// Remove undoes Add.
func (ws *Waiters) Remove(w *Waiter) { delete(ws.set, w) }

// Len returns how many are waiting.
func (ws *Waiters) Len() int { return len(ws.set) }

// WakeAll wakes and forgets them all.
func (ws *Waiters) WakeAll() {
	if len(ws.set) == 0 {
		return
	}
	for w := range ws.set {
		w.Wake()
	}
	clear(ws.set)
}
