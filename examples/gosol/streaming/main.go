// Streaming sends without waiting, and matches each outcome to its message by a correlation value.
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
	s := gosol.Init(gosol.Callbacks{PubCB: func(_ gosol.SESSION, e *gosol.PubEvent) {
		fmt.Println("reading", e.CorrelationData, e.Type)
	}})
	if err := gosol.Connect(s, *properties); err != nil {
		return err
	}
	for n := 1; n <= 3; n++ {
		if err := gosol.SendPersistentStreaming(s, "readings", gosol.QUEUE, []byte("21.5"), n); err != nil {
			return err
		}
	}
	// Nothing listens to this topic, so the broker rejects the message.
	if err := gosol.SendPersistentStreaming(s, "nowhere", gosol.TOPIC, []byte("21.6"), 4); err != nil {
		return err
	}
	return gosol.Disconnect(s) // waits for the outcomes
}
