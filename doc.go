// Package sluice is the Go client of the Sluice message broker.
//
//	client, err := sluice.Connect(ctx, "localhost:22123")
//	if err != nil {
//		return err
//	}
//	defer client.Close()
//	ack, err := client.Push(ctx, "orders", []byte("42 pencils"))
//
// A publish is direct ([Client.PublishDirect]) or guaranteed. A guaranteed one either waits for
// its outcome ([Client.Publish], [Client.Push], [Client.PublishAtomic]) or reports it later
// ([Stream]). Messages are received live ([Client.Subscribe]), from a log ([Client.ReadLog]), from
// a queue ([Client.Consume], [Client.Fetch]) or from a cache ([Client.ReadCache], [Client.WatchCache]).
//
// Everything is safe for concurrent use, and may be called from any callback. A payload may be
// reused as soon as the call that took it returns, and a received message may be kept.
//
// A client that loses its broker reconnects, subscribes and binds again, resumes its readers, and
// resends what had no outcome, which the broker stores once. Meanwhile, calls wait for as long as
// their context allows.
package sluice
