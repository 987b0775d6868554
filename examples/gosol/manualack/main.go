// Manualack shows that a message comes again until the program acknowledges it.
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
	if err := gosol.SendPersistent(s, "invoices", gosol.QUEUE, []byte("invoice 7")); err != nil {
		return err
	}
	for _, acknowledge := range []bool{false, true} {
		if err := gosol.BindQueue(s, "invoices", gosol.STORE_FWD, gosol.MANUAL_ACK); err != nil {
			return err
		}
		m := <-received
		fmt.Printf("%s, redelivered: %v\n", m.Buffer, m.Redelivered)
		if acknowledge {
			if err := gosol.AckMsg(s, m.Flow, m.MsgId); err != nil {
				return err
			}
		}
		if err := gosol.UnbindQueue(s, "invoices"); err != nil {
			return err
		}
	}
	return gosol.Disconnect(s)
}
