// Package aside keeps the stacks of open streams small. A stack does not shrink while a quarter of
// it is in use, so a stream would otherwise keep all that its deepest step took.
//
// What runs for each delta stays on the stream's own stack, and must keep its frames small.
// `make bench ONLY=open` shows when that stack has passed 8 KiB.
package aside

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Do runs work on a goroutine of its own, and waits for it. A panic comes back to the caller.
func Do(work func()) {
	panicked := make(chan any, 1)
	go func() {
		defer close(panicked)
		defer func() {
			if p := recover(); p != nil {
				panicked <- fmt.Sprintf("%v\n%s", p, debug.Stack())
			}
		}()
		growStack()
		work()
	}()
	if p := <-panicked; p != nil {
		panic(p)
	}
}

// growStack grows a new stack in one step, while there is nothing on it to copy.
//
//go:noinline
func growStack() {
	var room [8 << 10]byte
	runtime.KeepAlive(&room)
}
