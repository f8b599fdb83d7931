// Gopher allocates, grows stacks, reads the clock and calls C, in several goroutines.
// Each stack that reaches leaf has main.descend 50 times above main.work.
package main

import (
	"strconv"
	"sync"
	"time"
)

//go:noinline
func leaf(turns int) (sum int) {
	for i := 0; i < turns; i++ {
		sum += i ^ sum>>3
	}
	return sum
}

//go:noinline
func descend(depth int) int {
	if depth == 1 {
		return leaf(300000) + inC(300000)
	}
	return descend(depth-1) + 1
}

//go:noinline
func work(group *sync.WaitGroup) {
	words := map[string][]byte{}
	for i := 0; i < 1000; i++ {
		words[strconv.Itoa(time.Now().Nanosecond())] = make([]byte, 200)
	}
	descend(50)
	group.Done()
}

func main() {
	for start := time.Now(); time.Since(start) < 2*time.Second; {
		var group sync.WaitGroup
		group.Add(4)
		for i := 0; i < 4; i++ {
			go work(&group)
		}
		group.Wait()
	}
}
