// Package gosol is a session-and-callback API for programs that were written for the Go binding of
// Solace. It talks to Sluice, not to a Solace broker, and is a thin layer over package sluice.
//
//	s := gosol.Init(gosol.Callbacks{MsgCB: func(s gosol.SESSION, m *gosol.MsgEvent) { … }})
//	if err := gosol.Connect(s, "session.properties"); err != nil {
//		return err
//	}
//	defer gosol.Disconnect(s)
//	err := gosol.BindQueue(s, "orders", gosol.STORE_FWD, gosol.AUTO_ACK)
//
// Sessions are independent. Every function is safe for concurrent use, and may be called from any
// callback. A payload may be reused as soon as a send returns, and events may be kept. Errors can be
// tested against the sentinels of package sluice.
package gosol
