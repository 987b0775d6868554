package server_test

import (
	"bufio"
	"fmt"
	"log"
	"net"

	"github.com/sluicemq/sluice/server"
)

// A broker for a test: in memory, on a free port.
func Example() {
	broker, err := server.Start(server.Options{Memory: true, Listen: "localhost:0"})
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()

	conn, err := net.Dial("tcp", broker.Addr())
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "PUSH orders two teas\nPICK orders 0\nEXIT\n")
	for answers := bufio.NewScanner(conn); answers.Scan(); {
		fmt.Println(answers.Text())
	}
	// Output:
	// :0
	// +two teas
	// +OK
}
