// Counts primes in a goroutine for each of GOMAXPROCS.
package main

import (
	"fmt"
	"os"
	"runtime"
	"time"
)

func countPrimes(limit int) (count int) {
numbers:
	for number := 2; number < limit; number++ {
		for factor := 2; factor*factor <= number; factor++ {
			if number%factor == 0 {
				continue numbers
			}
		}
		count++
	}
	return count
}

func main() {
	duration, _ := time.ParseDuration(os.Getenv("RUN_SECONDS") + "s")
	start, steps, workers := time.Now(), make(chan int), runtime.GOMAXPROCS(0)
	for range workers {
		go func() {
			done := 0
			for ; time.Since(start) < duration; done++ {
				countPrimes(100_000)
			}
			steps <- done
		}()
	}
	total := 0
	for range workers {
		total += <-steps
	}
	fmt.Printf("result: %d\nrate: %f\n", countPrimes(100_000), float64(total)/time.Since(start).Seconds())
}
