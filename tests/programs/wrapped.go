// Calls that Go routes through wrappers: a method on a value through an interface, a promoted method, a method value
// and a generic function. With an argument, it writes Go's own profile of itself there.
package main

import (
	"os"
	"runtime/pprof"
)

type mixer interface{ mix(uint64) uint64 }

type pair struct{ a, b uint64 }
type outer struct{ *inner }
type inner struct{ a uint64 }
type rare struct{}

func (p pair) mix(n uint64) uint64 {
	for i := uint64(0); i < 4; i++ {
		n = n*p.a + p.b>>(n&7)
		n ^= n>>13 + n<<7 + n>>3 + n<<11 + n>>17
		n ^= n>>15 + n<<5 + n>>9 + n<<19 + n>>23
		n ^= n>>11 + n<<3 + n>>5 + n<<21 + n>>29
	}
	return n
}

func (p *inner) mix(n uint64) uint64 {
	for i := 0; i < 8; i++ {
		n = n*p.a + n>>7
	}
	return n
}

func (rare) mix(n uint64) uint64 { return n + 1 }

func stir[T ~uint64](n T) T {
	for i := 0; i < 4; i++ {
		n ^= n>>13 + n<<7 + n>>3 + n<<11 + n>>17
		n ^= n>>15 + n<<5 + n>>9 + n<<19 + n>>23
		n ^= n>>11 + n<<3 + n>>5 + n<<21 + n>>29
		n ^= n>>19 + n<<9 + n>>7 + n<<13 + n>>31
	}
	return n
}

var byValue, promoted, seldom mixer = pair{3, 5}, outer{&inner{7}}, rare{}
var bound = pair{9, 11}.mix
var generic = stir[uint64]

//go:noinline
func round(n uint64) uint64 {
	n = byValue.mix(n)
	n = promoted.mix(n)
	n = bound(n)
	n = generic(n)
	return stir(n)
}

func main() {
	if len(os.Args) > 1 {
		file, _ := os.Create(os.Args[1])
		pprof.StartCPUProfile(file)
		defer pprof.StopCPUProfile()
	}
	n := seldom.mix(1)
	for i := 0; i < 1500000; i++ {
		n = round(n)
	}
	println(n)
}
