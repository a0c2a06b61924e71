"""Tests that pass by themselves. Some change the source of an upload that is still pending."""

import subprocess
import sys
import time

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


@pytest.mark.parametrize("turn", range(20))
def test_repeat(turn):
    test_upload("careless")


@pytest.mark.xfail
def test_expected():
    test_upload("careless")
    raise ValueError


def test_child():
    subprocess.run([sys.executable, "-c", "import test_uploads; test_uploads.test_upload('careless')"], check=True)
    time.sleep(1)


@pytest.mark.parametrize("turn", range(20))
def test_bystander(turn):
    time.sleep(0.2)
