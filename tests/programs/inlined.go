// Each function named ran... runs, most of them only inlined and some with no instruction left. Those named idle...
// never run. All keep a copy of their own, because the table below refers to them.
package main

import "os"

type box struct{ value int }

type setter interface{ ranSet(int) }

var sink int
var kept = []interface{}{ranSame, ranEmpty, ranTraced, ranLog, ranApply, ranReset, ranOuter, ranInner, ranMaker,
	ranTwice[string], idleInlined, (*box).idleMethod, clone, ranCycle, ranApplyTwo, setter(&box{})}

func ranSame(n int) int { return n }
func ranEmpty()         {}
func ranTraced(n int)   { println("traced", n) }
func ranApply(f func()) { f() }
func ranReset()         { sink = 0 }
func ranOuter()         { ranInner(false) }

func ranTwice[T int | string](x T) T { return x + x }

func (b *box) ranSet(n int) { b.value = n }

func ranLog(on bool) {
	if on {
		println("one", sink, len(os.Args))
		println("two", sink, cap(os.Args))
	}
}

func ranInner(on bool) {
	if on {
		ranBusy(1)
	}
}

func ranMaker(n int) func() {
	return func() { println("closure", n) }
}

//go:noinline
func ranBusy(n int) {
	for i := 0; i < n; i++ {
		sink += ranTwice(i)
	}
}

//go:noinline
func idleCalled() { println("called") }

//go:noinline
func idleHost() { idleInlined() }

func idleInlined() { println("idle") }

func (b *box) idleMethod() { println(b.value) }

// Its symbol, main.clone, looks like a compiler's copy of a C function.
func clone() { println("clone") }

// Go does not inline it into idleCycle, but does into main.
func ranCycle(on bool) {
	if on {
		idleCycle(sink)
	}
}

func idleCycle(n int) {
	for i := 0; i < n; i++ {
		ranCycle(i > 7)
		idleHost()
		idleCalled()
	}
}

// Its own copy has two calls, and yet newer versions of Go inline it.
func ranApplyTwo(on bool) {
	if on {
		ranApply(idleCalled)
		ranApply(idleHost)
	}
}

func main() {
	var local box
	local.ranSet(ranSame(1))
	ranEmpty()
	ranTraced(len(kept))
	ranLog(false)
	ranApply(func() {})
	ranOuter()
	ranCycle(false)
	ranApplyTwo(false)
	ranMaker(2)()
	ranReset()
	sink = 1
	ranBusy(200000000)
	if len(os.Args) > 5 {
		idleCalled()
		idleHost()
	}
	os.Stdout.WriteString("done\n")
}
