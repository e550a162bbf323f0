// A program whose stack grows, which recovers from panics in both forms of defer, and which switches by a table.
package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"sort"
)

//go:noinline
func deep(n int) int {
	var pad [64]int
	if pad[n%64] = n; n == 0 {
		return 0
	}
	return deep(n-1) + pad[n%64]
}

//go:noinline
func recovers(values []int, at int) (result int) {
	defer func() {
		if recover() != nil {
			result = -1
		}
	}()
	return values[at]
}

//go:noinline
func recoversInLoop(pointer *int, rounds int) (result int) {
	for i := 0; i < rounds; i++ {
		defer func() { recover(); result++ }()
	}
	if rounds > 1 {
		result = *pointer
		fmt.Println("no fault")
	}
	return
}

//go:noinline
func choose(n int) int {
	switch n {
	case 0:
		n += 3
		fallthrough
	case 1:
		n *= 5
	case 2:
		n -= 7
	case 3:
		n ^= 11
		fallthrough
	case 4:
		n <<= 2
	case 5:
		n = deep(3)
	case 6:
		n /= 13
	case 7:
		n %= 3
	case 8:
		n |= 16
	}
	return n
}

func main() {
	words := regexp.MustCompile(`[a-z]+\d?`).FindAllString("pear1 apple fig2 9 cherry", -1)
	sort.Strings(words)
	text, _ := json.Marshal(words)
	fmt.Println(deep(500), recovers(nil, 2), recoversInLoop(nil, 2), choose(1), choose(4), string(text))
}
