"""Runs commands in forks of one process that has done the importing, which is over half of a short command's time."""

import multiprocessing
import os
import signal
import subprocess

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["chdb", "strop_streams.embedded.store", "strop_streams.kafka.worker", "tests.faults.crashing"]
)


def _run(crash, arguments, environment, output):
    from tests.faults.crashing import run

    os.environ.clear()
    os.environ.update(environment)
    with output.open("ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    run(crash, arguments)


class Fork:
    """With the methods of `subprocess.Popen` that the faults use."""

    def __init__(self, crash, arguments, environment, output):
        self._arguments = arguments
        self._process = _CONTEXT.Process(target=_run, args=(crash, arguments, environment, output))
        self._process.start()

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=600):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._arguments, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self._process.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
