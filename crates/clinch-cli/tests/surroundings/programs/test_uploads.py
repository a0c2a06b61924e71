"""Three tests that pass by themselves. One of them changes the source of an upload that is still pending."""

import numpy as np
import pyopencl as cl
import pytest


@pytest.mark.parametrize("name", ["before", "careless", "after"])
def test_upload(name):
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    values = np.zeros(4096, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, values.nbytes)
    uploaded = cl.enqueue_copy(queue, buffer, values, is_blocking=name != "careless")
    values += 1
    uploaded.wait()
