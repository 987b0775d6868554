// Command application is the README's Go example, as another module would have it.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/sluicemq/sluice"
	_ "github.com/sluicemq/sluice/gosol" // it must link none of the broker either
)

func main() {
	ctx := context.Background()
	client, err := sluice.Connect(ctx, os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	if _, err := client.Push(ctx, "orders", []byte("3 rulers")); err != nil {
		log.Fatal(err)
	}
	for message, err := range client.ReadLog(ctx, "orders") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s\n", message.Payload)
	}
}
