"""One VM, and the user who drives it."""

import subprocess
import time

from tests.support.user import Result

NAME = "vm"
# Emulation is some twenty times slower than a machine, and slower again on a busy host.
_PATIENCE_SECONDS = 1200


def ended(process, status=0):
    """The result of a gpuprov command that must end with this status."""
    try:
        out, err = process.communicate(timeout=_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        out, err = process.communicate()
    print(err)  # noqa: T201
    assert process.returncode == status, f"exit {process.returncode}\n{out}\n{err}"
    return Result(status, out, err)


def eventually(question, pause=2):
    """A login takes the guest a second, which the awaited work then lacks."""
    deadline = time.monotonic() + _PATIENCE_SECONDS / 2
    while not (answer := question()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return answer


class Guest:
    def __init__(self, user, cloud, host):
        self.user = user
        self.cloud = cloud
        self._host = host

    @property
    def machine(self):
        return self._host.machines[0]

    @property
    def instance(self):
        return self.cloud.instances()[0]

    @property
    def port(self):
        return self._host.port

    def gpuprov(self, *arguments):
        return ended(self.user.start(*arguments))

    def ssh_config(self):
        """gpuprov's own entry, which sends plain ssh through `gpuprov proxy`."""
        return self.user.files / "ssh" / f"{NAME}.conf"

    def direct_config(self):
        """As a user would write it: the address, a key and a known host, and no gpuprov."""
        lines = [
            line
            for line in self.ssh_config().with_suffix(".config").read_text().splitlines()[1:]
            if "Proxy" not in line
        ]
        place = [f"HostName {self.instance['PublicIpAddress']}", f"Port {self.port}"]
        return self.user.work / self.user.write("direct.conf", "\n".join(["Host direct", *place, *lines, ""]))

    def ssh(self, command):
        """Over OpenSSH."""
        done = self.user.run("ssh", "-F", self.direct_config(), "direct", command)
        assert done.status == 0, f"{command}\nexit {done.status}\n{done.out}\n{done.err}"
        return done.out.strip()

    def first_login(self, command):
        """The output of the first attempt that gets in."""
        attempt = ["ssh", "-F", self.direct_config(), "-o", "ConnectTimeout=5", "direct", command]
        return eventually(lambda: self.user.run(*attempt).out.strip(), pause=0.5)

    def boots(self):
        return len(self.ssh("sudo journalctl --list-boots --quiet").splitlines())
