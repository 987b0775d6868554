// Pointtopoint sends to a queue from one session, and receives in another that connects later.
package main

import (
	"errors"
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
	sender := gosol.Init(gosol.Callbacks{})
	if err := gosol.Connect(sender, *properties); err != nil {
		return err
	}
	err := gosol.SendPersistent(sender, "orders", gosol.QUEUE, []byte("42 pencils")) // on disk when it returns
	if err := errors.Join(err, gosol.Disconnect(sender)); err != nil {
		return err
	}

	received := make(chan *gosol.MsgEvent, 1)
	s := gosol.Init(gosol.Callbacks{MsgCB: func(_ gosol.SESSION, m *gosol.MsgEvent) { received <- m }})
	if err := gosol.Connect(s, *properties); err != nil {
		return err
	}
	if err := gosol.BindQueue(s, "orders", gosol.STORE_FWD, gosol.AUTO_ACK); err != nil {
		return err
	}
	m := <-received
	fmt.Printf("%v %s: %s\n", m.DestType, m.Destination, m.Buffer)
	return gosol.Disconnect(s)
}
