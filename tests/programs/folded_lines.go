// "dead" marks the lines that must be listed, and "runs" those that must not.
package main

import "os"

var sink int

//go:noinline
func note(value int) {
	sink += value // runs
}

func scaled(value int) int {
	return value*3 + 11 // runs
}

//go:noinline
func sunk(a, b int, rare bool) int {
	product := scaled(a) * b // runs
	if rare {                // runs
		note(1)       // dead: rare
		note(product) // dead: rare
	}
	note(2)  // runs
	return a // runs
}

func main() {
	note(sunk(len(os.Args), sink, len(os.Args) > 5)) // runs
}
