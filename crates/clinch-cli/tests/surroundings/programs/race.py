"""Two queues that launch a kernel on one buffer, with nothing to order them."""

import pyopencl as cl

COUNT = 64
context = cl.create_some_context(interactive=False)
program = cl.Program(context, "kernel void set(global int *data) { data[get_global_id(0)] = 1; }").build()
kernel = cl.Kernel(program, "set")
buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4 * COUNT)
first, second = cl.CommandQueue(context), cl.CommandQueue(context)
kernel(first, (COUNT,), None, buffer)
kernel(second, (COUNT,), None, buffer)
first.finish()
second.finish()
