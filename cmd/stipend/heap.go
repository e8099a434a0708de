package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// gcPercent is low because open streams are nearly all of a large heap, and make little garbage.
	gcPercent = 75
	// Past largeHeap, the heap is mostly large requests: quick to scan, and soon garbage.
	largeHeap, largeHeapPercent = 192 << 20, 50
	// minGarbage keeps a small heap from being collected every hundred questions.
	minGarbage = 12 << 20
	// maxGCPercent matters only for the smallest heaps, where the runtime's own minimum scales with it.
	maxGCPercent = 300
)

// tuneGC sets the collector's target from the live heap, now and after each collection.
func tuneGC(previous int) {
	scanned := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(scanned)
	live := max(scanned[0].Value.Uint64()+scanned[1].Value.Uint64(), 1)
	// In steps, since each change stops the world.
	percent := min(max(int(100*minGarbage/live)/gcPercent, 1)*gcPercent, maxGCPercent)
	if live > largeHeap {
		percent = largeHeapPercent
	}
	if percent != previous {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new([32]byte), tuneGC, percent)
}
