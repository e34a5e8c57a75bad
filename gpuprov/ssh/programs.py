"""Running one of onhost/'s programs: here, or on any host that the user's own OpenSSH reaches."""

import json
import shlex
import subprocess
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from gpuprov.core.errors import Unreachable
from gpuprov.core.files import onhost_source
from gpuprov.ssh.openssh import require_client

# The system's Python first, since the env's may be what is broken. Isolated, so that no file nearby is imported.
_FIND_PYTHON = (
    "for python in /usr/bin/python3 python3 python; do "
    '"$python" -IS -c "import sys; sys.exit(sys.version_info < (3, 6))" </dev/null 2>/dev/null && exec "$python" -I -; '
    'done; echo "It has no Python 3.6 or later."; exit 127'
)
REMOTE_COMMAND = shlex.join(["sh", "-c", _FIND_PYTHON])


def program(name: str, options: Mapping[str, Any]) -> bytes:
    """For a Python's standard input."""
    return f"{onhost_source(name)}\nmain(json.loads({json.dumps(options)!r}))\n".encode()


def run_here(text: bytes) -> Iterator[str]:
    return _lines_of([sys.executable, "-I", "-"], text, "this computer")


def run_over_openssh(destination: str, config: str | None, text: bytes) -> Iterator[str]:
    return over_openssh(destination, config, REMOTE_COMMAND, text)


def over_openssh(destination: str, config: str | None, command: str, stdin: bytes) -> Generator[str, None, int]:
    """With the user's own config, agent and known hosts. Returns the command's status."""
    client = require_client(f"Reaching {destination}")
    options = ["-T", "-oConnectTimeout=20", "-oServerAliveInterval=20", "-oRemoteCommand=none"]
    return _lines_of(
        [client, *options, *(["-F", config] if config else []), "--", destination, command], stdin, destination
    )


def _lines_of(argv: Sequence[str], text: bytes, where: str) -> Generator[str, None, int]:
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as child:
        assert child.stdin
        assert child.stdout
        try:
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(text)
            said = ""
            for line in child.stdout:
                said = line.decode(errors="replace").rstrip("\r\n")
                yield said
            status = child.wait()
        finally:
            child.terminate()
    if status == 255:
        raise Unreachable(f"ssh could not reach {where}: {said}", f"Get `ssh {where}` to work first.")
    return status
