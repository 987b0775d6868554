// Pubsub subscribes to a pattern, and publishes to a topic that matches it.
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
	if err := gosol.SubscribeTopic(s, "news/>"); err != nil {
		return err
	}
	if err := gosol.SendDirect(s, "news/weather", []byte("sunny")); err != nil {
		return err
	}
	m := <-received
	fmt.Printf("%s: %s\n", m.Destination, m.Buffer)
	return gosol.Disconnect(s)
}
