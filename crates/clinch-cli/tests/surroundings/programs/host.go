// Runs the pipeline from Go, whose stacks are small and whose goroutines move between threads: `host correct|bug`.
package main

// #include "pipeline.h"
import "C"

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"
)

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

func runRound(pipeline *C.Pipeline, round int, done chan<- string) {
	input := unsafe.Slice(C.pipeline_input(pipeline), C.PIPELINE_COUNT)
	C.pipeline_start(pipeline, C.int(round))
	if os.Args[1] == "bug" {
		input[len(input)/2] = -1
	}
	work := fibonacci(20)
	runtime.GC()
	done <- fmt.Sprint("round ", round, ": ", C.pipeline_finish(pipeline), " ", work)
}

func main() {
	pipeline := C.pipeline_open()
	done := make(chan string)
	for round := 0; round < C.PIPELINE_ROUNDS; round++ {
		go runRound(pipeline, round, done)
		fmt.Println(<-done)
	}
	C.pipeline_close(pipeline)
}
