import contextlib
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def full_disk():
    """Within `with full_disk(n):` the system refuses, in mid-write, to grow a file past n bytes."""
    resource = pytest.importorskip("resource")

    @contextlib.contextmanager
    def limited(n_bytes):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited


@pytest.fixture
def start_python():
    """Start a script in a process of its own, with pipes to it. It ends with the test."""
    with contextlib.ExitStack() as stack:

        def start(script, *arguments):
            command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start
