"""A host for the sandbox's cloud whose machines are QEMU guests, under software emulation."""

import json
import os
import subprocess
import threading
import time

# On a busy host, the kernel's check of the emulated timer panics at about one boot in 70. Any other panic reboots.
_KERNEL_LINE = (
    "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet mitigations=off norandmaps net.ifnames=0 no_timer_check panic=1"
    " cryptomgr.notests"
)
_INIT = "/usr/local/lib/simulated/init.sh"
_STORE_BYTES = 8 << 30
_EBS_BYTES = 32 << 20
_SHUTDOWN_SECONDS = 180
GATEWAY = "10.0.2.2"
HOST = "10.0.2.100"
# With restrict=on, DHCP gives no route. Without one, a packet for the outside would not show in the capture.
_NETWORK = {
    "version": 1,
    "config": [
        {
            "type": "physical",
            "name": "eth0",
            "subnets": [{"type": "static", "address": "10.0.2.15/24", "gateway": GATEWAY}],
        }
    ],
}


def _run(*argv):
    subprocess.run([str(word) for word in argv], check=True, capture_output=True)


def _blank(path, size):
    with path.open("wb") as disk:
        disk.truncate(size)


def _nvme(disk):
    """The image tells a disk's model from its serial."""
    drive = f"file={disk.name},format=raw,if=none,id={disk.stem},cache=unsafe"
    return f"-drive {drive} -device nvme,drive={disk.stem},serial={disk.stem}"


class Host:
    def __init__(self, image, folder, port):
        self.image = image
        self.folder = folder
        self.port = port
        self.machines = []
        self.open_ports = set()

    def machine(self, instance_id, spec):
        self.machines.append(Machine(self, instance_id, spec))
        return self.machines[-1]


class Machine:
    def __init__(self, host, instance_id, spec):
        self._host = host
        self._process = None
        self._address = None
        self._lock = threading.RLock()
        self.folder = host.folder / instance_id
        self.root_disk = self.folder / "vol0root.raw"
        self.boots = True
        self.on_poweroff = None
        self.captures = []
        self.snapshots = []
        self.shut_down_cleanly = False
        self.ebs_disks = [self.folder / "vol0data.raw", self.folder / "vol0blank.raw"]
        self._store = [self.folder / f"AWS{number}.raw" for number in range(len(spec.hardware.store_gb))]
        # Mixed, so that a disk's number says nothing of its kind.
        self._disks = [*self._store[:1], *self.ebs_disks, *self._store[1:]]
        self._make_disks(instance_id, spec.user_data)

    def _make_disks(self, instance_id, user_data):
        seed = self.folder / "seed"
        seed.mkdir(parents=True)
        (seed / "user-data").write_bytes(user_data)
        (seed / "meta-data").write_text(json.dumps({"instance-id": instance_id, "local-hostname": "simulated"}))
        (seed / "network-config").write_text(json.dumps(_NETWORK))
        _run("genisoimage", "-o", self.folder / "seed.iso", "-V", "cidata", "-J", "-r", seed)
        _run("cp", "--sparse=always", self._host.image / "root.raw", self.root_disk)
        for disk in self._disks:
            _blank(disk, _STORE_BYTES if disk in self._store else _EBS_BYTES)
        _run("/sbin/mkfs.ext4", "-L", "data", "-d", seed, self.ebs_disks[0])
        self.ebs_at_launch = {disk: disk.read_bytes() for disk in self.ebs_disks}

    def power_on(self):
        self.captures.append(self.folder / f"network-{len(self.captures)}.pcap")
        options = [
            # With one CPU, a guest leaves the host's second core to other tests.
            "-accel tcg -machine q35 -cpu qemu64 -smp 1 -m 2048 -nodefaults -display none -qmp stdio",
            "-chardev file,id=console,path=console.log,append=on -serial chardev:console",
            *map(_nvme, [self.root_disk, *self._disks]),
            "-drive file=seed.iso,format=raw,if=virtio,readonly=on",
            "-device virtio-rng-pci -device pci-testdev,addr=1e.0",
            "-device virtio-net-pci,netdev=net,romfile=",
            f"-object filter-dump,id=capture,netdev=net,maxlen=128,file={self.captures[-1].name}",
        ]
        ports = list(map(str, self._host.open_ports))
        relays = [f"guestfwd=tcp:{HOST}:{port}-cmd:socat - TCP:127.0.0.1:{port}" for port in ports]
        network = ["-netdev", ",".join(["user,id=net,restrict=on,ipv6=off", *relays])]
        line = f"{_KERNEL_LINE} init={_INIT} host_ports={','.join(ports)}"
        kernel = ["-kernel", self._host.image / "vmlinuz", "-append", line]
        with self._lock:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", "qemu-system-x86_64", *" ".join(options).split(), *network, *kernel],
                cwd=self.folder,
                # Huge pages, for the table of translated code that QEMU searches all the time.
                env={**os.environ, "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            self._tell("qmp_capabilities")
        threading.Thread(target=self._notice_poweroff, args=(self._process,), daemon=True).start()

    def _notice_poweroff(self, process):
        if process.wait() == 0 and process is self._process:
            self.on_poweroff()

    def push_key(self, login, key):
        """Debian has no agent to read it."""

    def open_ports(self):
        """A guest reaches those that were open when it was powered on, and nothing else of the host's."""

    def console(self):
        return (self.folder / "console.log").read_text(errors="replace")[-65536:]

    def finish_boot(self):
        """The guest does that by itself."""

    def listen(self, address):
        with self._lock:
            if not self._process or address == self._address:
                return
            if self._address:
                self._monitor(f"hostfwd_remove tcp:{self._address}:{self._host.port}")
            if address and (problem := self._monitor(f"hostfwd_add tcp:{address}:{self._host.port}-:22")):
                raise RuntimeError(problem)
            self._address = address

    def shut_down(self):
        """`power_off` presses the power button itself."""

    def power_off(self, *, blank_store):
        """As EC2 does: the power button, and after a while the plug."""
        if self._process.poll() is None:
            self._tell("system_powerdown")
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)
        self.shut_down_cleanly = self._process.poll() == 0
        self.destroy()
        if blank_store:
            for disk in self._store:
                _blank(disk, _STORE_BYTES)
            # Nor does EC2 keep their order.
            self._disks = [*self._disks[1:], self._disks[0]]

    def copy_disk(self, name):
        """The root disk at one instant, as an EBS snapshot has it. It is for looking at: no guest boots from it."""
        copy = self.folder / name
        copy.mkdir()
        with self._lock:
            self._tell("stop")
            _run("cp", "--sparse=always", self.root_disk, copy)
            self._tell("cont")
        self.snapshots.append(copy / self.root_disk.name)
        return copy

    def destroy(self, kept_as=None):
        """Its files stay, for the tests to look at."""
        with self._lock:
            if self._process:
                self._process.kill()
                self._process.communicate()
            self._process = self._address = None

    def _monitor(self, line):
        return self._tell("human-monitor-command", **{"command-line": line})

    def _tell(self, command, **arguments):
        with self._lock:
            print(json.dumps({"execute": command, "arguments": arguments}), file=self._process.stdin, flush=True)
            for reply in map(json.loads, self._process.stdout):
                if "error" in reply:
                    raise RuntimeError(reply["error"])
                if "return" in reply:
                    return reply["return"]
            raise RuntimeError("QEMU has ended.")
