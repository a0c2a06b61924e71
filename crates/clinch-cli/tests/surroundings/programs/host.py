"""The same pipeline in PyOpenCL, on three threads at once: `host.py correct|bug`."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl

COUNT = 1 << 14
WRONG = 10
SOURCE = "kernel void add(global int *data) { data[get_global_id(0)] += 1; }"


def run_round(program, value):
    queue = cl.CommandQueue(program.context)
    source, result = np.full(COUNT, value, np.int32), np.zeros(COUNT, np.int32)
    buffer = cl.Buffer(program.context, cl.mem_flags.READ_WRITE, source.nbytes)
    # PyOpenCL waits for a transfer when its event is dropped, so the events are kept.
    events = [cl.enqueue_copy(queue, buffer, source, is_blocking=False)]
    if sys.argv[1] == "bug":
        source[COUNT // 2] = -1
    cl.Kernel(program, "add")(queue, (COUNT,), None, buffer)
    events.append(cl.enqueue_copy(queue, result, buffer, is_blocking=False))
    queue.finish()
    return int(result.sum())


def main():
    program = cl.Program(cl.create_some_context(interactive=False), SOURCE).build()
    with ThreadPoolExecutor(3) as pool:
        sums = list(pool.map(lambda value: run_round(program, value), range(9)))
    print(sums)
    return 0 if sums == [COUNT * (value + 1) for value in range(9)] else WRONG


sys.exit(main())
