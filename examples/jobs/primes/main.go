// Command primes counts the primes below a number, and reports its progress over UDP. It needs
// only the standard library.
//
//	go build ./examples/jobs/primes
//	echo '{"below": 5000000}' | sluice job run --input - -- ./primes
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/big"
	"net"
	"os"
	"strconv"
)

const steps = 20

func main() {
	job := struct {
		ID    string `json:"_uuid"`
		Host  string `json:"_udphost"`
		Port  int    `json:"_udpport"`
		Below int64  `json:"below"`
	}{Below: 2_000_000}
	if err := json.Unmarshal([]byte(os.Args[len(os.Args)-1]), &job); err != nil {
		log.Fatalf("the last argument must be the job's input: %v", err)
	}
	udp, err := net.Dial("udp", net.JoinHostPort(job.Host, strconv.Itoa(job.Port)))
	if err != nil {
		log.Fatal(err)
	}
	defer udp.Close()

	var n, primes int64
	for step := int64(1); step <= steps; step++ {
		for ; n < job.Below*step/steps; n++ {
			if big.NewInt(n).ProbablyPrime(0) { // exact for numbers of this size
				primes++
			}
		}
		report, _ := json.Marshal(map[string]any{
			"_uuid":     job.ID,
			"_progress": float64(step) / steps,
			"_textarea": fmt.Sprintf("%d primes below %d\n", primes, n),
		})
		_, _ = udp.Write(report) // a broker that is away is no reason to stop the work
	}
	fmt.Printf("{\"primes\":%d}\n", primes)
}
