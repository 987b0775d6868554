// Cutthrough receives a queue's message without waiting for the broker's disk.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/sluicemq/sluice/gosol"
)

var properties = flag.String("properties", "examples/gosol/session.properties", "the session's properties `file`")

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	received := make(chan *gosol.MsgEvent, 1)
	s := gosol.Init(gosol.Callbacks{MsgCB: func(_ gosol.SESSION, m *gosol.MsgEvent) { received <- m }})
	if err := gosol.Connect(s, *properties); err != nil {
		return err
	}
	if err := gosol.BindQueue(s, "trades", gosol.CUT_THRU, gosol.AUTO_ACK); err != nil {
		return err
	}
	// The sender still waits for the disk. The message may arrive before this returns.
	if err := gosol.SendPersistent(s, "trades", gosol.QUEUE, []byte("buy 100")); err != nil {
		return err
	}
	fmt.Printf("%s\n", (<-received).Buffer)
	return gosol.Disconnect(s)
}
