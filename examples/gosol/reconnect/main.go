// Reconnect waits for you to restart the broker, and shows that its subscription is back.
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
	back, received := make(chan struct{}, 1), make(chan *gosol.MsgEvent, 1)
	s := gosol.Init(gosol.Callbacks{
		MsgCB: func(_ gosol.SESSION, m *gosol.MsgEvent) { received <- m },
		ConCB: func(_ gosol.SESSION, e *gosol.ConEvent) {
			if e.Type == gosol.RECONNECTING || e.Type == gosol.RECONNECTED {
				fmt.Println(e.Type)
			}
			if e.Type == gosol.RECONNECTED {
				back <- struct{}{}
			}
		},
	})
	if err := gosol.Connect(s, *properties); err != nil {
		return err
	}
	if err := gosol.SubscribeTopic(s, "status"); err != nil {
		return err
	}
	fmt.Println("restart the broker now")
	<-back
	if err := gosol.SendDirect(s, "status", []byte("still subscribed")); err != nil {
		return err
	}
	fmt.Printf("%s\n", (<-received).Buffer)
	return gosol.Disconnect(s)
}
