"""Someone at a computer of their own, typing gpuprov commands."""

import itertools
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pexpect

from tests.support.proxy import PROXY_VARIABLES

INSTALLED_ELSEWHERE = os.environ.get("GPUPROV_TEST_COMMAND")
COMMAND = INSTALLED_ELSEWHERE or str(Path(sys.executable).with_name("gpuprov"))
_TIMEOUT = 120

_forks = multiprocessing.get_context("forkserver")
# Each fork would otherwise import this module, for its target, and multiprocessing's own.
_forks.set_forkserver_preload(["tests.support.forked", __name__, "pytest", "multiprocessing.popen_forkserver"])


def _run_forked(*arguments):
    from tests.support import forked

    forked.run(*arguments)


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def wait_for(condition):
    deadline = time.monotonic() + 60
    pause = 0.03
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
        # Asking can be a whole command, which takes the CPU from what is awaited.
        pause = min(pause * 1.5, 0.3)
    return value


class User:
    def __init__(self, folder, **variables):
        self.home = folder
        self.work = folder / "work"
        self.work.mkdir(parents=True)
        self.files = folder / "gpuprov files"
        kept = ("PATH", "PYTHONPATH", "GPUPROV_TEST_VIOLATIONS", "LD_LIBRARY_PATH", *PROXY_VARIABLES)
        self.environment = {
            **{name: os.environ[name] for name in kept if name in os.environ},
            "HOME": str(folder),
            "GPUPROV_HOME": str(self.files),
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            "AWS_EC2_METADATA_DISABLED": "true",
            "UV_OFFLINE": "1",
            "GPUPROV_LOCAL_REGISTRIES_ONLY": "1",
            **variables,
        }
        self._numbers = itertools.count()

    def __call__(self, *arguments, status=0, stdin="", **variables):
        """Runs gpuprov, and checks its exit status. A variable given as None is unset."""
        arguments = [str(argument) for argument in arguments]
        if INSTALLED_ELSEWHERE:
            result = self.run(COMMAND, *arguments, stdin=stdin, **variables)
        else:
            result = self.begin(*arguments, stdin=stdin, **variables).end()
        # A node's lines are its job's. torchrun logs a harmless traceback when the first node leaves its barrier early.
        assert not re.search(r"^(?!\[node \d+\] ).*Traceback", result.err, re.MULTILINE), result.err
        assert status is None or result.status == status, f"exit {result.status}\n{result.out}\n{result.err}"
        return result

    def fails(self, *arguments, status, **variables):
        """The error object of a command that must fail with one message and its fix."""
        result = self(*arguments, "--json", status=status, **variables)
        assert (result.err.count("Error: "), result.err.count("\nFix: ")) == (1, 1), result.err
        return result.json["error"]

    def up(self, *arguments, **variables):
        return self("up", *arguments, "--yes", "--json", **variables).json

    def on(self, name, command):
        return self("ssh", name, "--", command).out.strip()

    def run(self, *argv, stdin="", **variables):
        done = subprocess.run(
            [str(argument) for argument in argv],
            input=stdin if isinstance(stdin, bytes) else stdin.encode(),
            env=self._with(variables),
            cwd=self.work,
            capture_output=True,
            timeout=_TIMEOUT,
            check=False,
        )
        return Result(done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"))

    def start(self, *arguments):
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [COMMAND, *arguments],
            env=self.environment,
            cwd=self.work,
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            text=True,
        )

    def in_terminal(self, *arguments, program=COMMAND):
        return pexpect.spawn(
            program, list(arguments), env=self.environment, cwd=self.work, timeout=_TIMEOUT, encoding="utf-8"
        )

    def write(self, name, content):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def _with(self, variables):
        return {name: value for name, value in {**self.environment, **variables}.items() if value is not None}

    def begin(self, *arguments, stdin="", **variables):
        """Starts gpuprov, in a process forked from one that has done the slow imports."""
        number = next(self._numbers)
        streams = [self.home / f".{stream}-{number}" for stream in ("in", "out", "err")]
        for path, content in zip(streams, (stdin, "", ""), strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        process = _forks.Process(target=_run_forked, args=(arguments, self._with(variables), self.work, streams))
        process.start()
        return Running(process, *streams[1:])

    def forget(self):
        """All that this computer knows of machines."""
        for folder in ("ssh", "launching"):
            shutil.rmtree(self.files / folder, ignore_errors=True)


class Running:
    def __init__(self, process, out, err):
        self._process, self._out, self._err = process, out, err
        self.is_alive, self.kill, self.terminate = process.is_alive, process.kill, process.terminate

    def printed(self):
        return self._out.read_text(errors="replace")

    def said(self):
        return self._err.read_text(errors="replace")

    def end(self, timeout=_TIMEOUT):
        self._process.join(timeout)
        if self.is_alive():
            self.kill()
        return Result(self._process.exitcode, self.printed(), self.said())


def finish(terminal):
    """The exit status of a command in a terminal."""
    terminal.expect(pexpect.EOF)
    terminal.close()
    return terminal.exitstatus
