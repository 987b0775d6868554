// Cache asks a cache for the latest prices. Make the cache first:
//
//	sluice cache create prices 'prices/>'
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
	s := gosol.Init(gosol.Callbacks{MsgCB: func(_ gosol.SESSION, m *gosol.MsgEvent) {
		fmt.Printf("request %d: %s is %s\n", m.ReqId, m.Destination, m.Buffer)
	}})
	if err := gosol.Connect(s, *properties); err != nil {
		return err
	}
	if err := gosol.CacheReq(s, "prices", "none", 1); err != nil { // fails if the cache is missing
		return err
	}
	for _, price := range []string{"101", "102"} {
		if err := gosol.SendPersistent(s, "prices/tea", gosol.TOPIC, []byte(price)); err != nil {
			return err
		}
	}
	if err := gosol.CacheReq(s, "prices", "prices/*", 2); err != nil {
		return err
	}
	fmt.Println("complete")
	return gosol.Disconnect(s)
}
