// Autoack works through a queue. Each message is settled when the callback returns.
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
	finished := make(chan struct{}, 1)
	s := gosol.Init(gosol.Callbacks{MsgCB: func(_ gosol.SESSION, m *gosol.MsgEvent) {
		if fmt.Printf("did %s\n", m.Buffer); string(m.Buffer) == "dry" {
			finished <- struct{}{}
		}
	}})
	if err := gosol.Connect(s, *properties); err != nil {
		return err
	}
	for _, chore := range []string{"wash", "dry"} {
		if err := gosol.SendPersistent(s, "chores", gosol.QUEUE, []byte(chore)); err != nil {
			return err
		}
	}
	if err := gosol.BindQueue(s, "chores", gosol.STORE_FWD, gosol.AUTO_ACK); err != nil {
		return err
	}
	<-finished
	return gosol.Disconnect(s) // waits until the acknowledgements are on disk
}
