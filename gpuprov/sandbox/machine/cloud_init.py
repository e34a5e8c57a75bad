"""As much of cloud-init as gpuprov uses, in cloud-init's order. Anything else in user-data is an error."""

import gzip
import json
import shlex
import uuid
from typing import Any

import asyncssh
import yaml

from gpuprov.sandbox.machine.enclosure import Enclosure
from gpuprov.sandbox.machine.image import write_files
from gpuprov.sandbox.machine.sftp import host_path
from gpuprov.sandbox.machine.spec import Spec

_KNOWN_KEYS = {"user", "ssh_authorized_keys", "ssh_deletekeys", "ssh_keys", "write_files", "runcmd"}


def parse(user_data: bytes) -> dict[str, Any]:
    text = (gzip.decompress(user_data) if user_data.startswith(b"\x1f\x8b") else user_data).decode()
    if text and not text.startswith("#cloud-config\n"):
        raise ValueError("The sandbox runs only user-data that starts with #cloud-config.")
    config: dict[str, Any] = yaml.load(text, yaml.CSafeLoader) or {}
    if unknown := config.keys() - _KNOWN_KEYS:
        raise ValueError(f"The sandbox's cloud-init lacks {sorted(unknown)}.")
    return config


def is_new_instance(enclosure: Enclosure, instance_id: str) -> bool:
    """As cloud-init does, it goes by its own records on the disk."""
    return not _read(enclosure, f"/var/lib/cloud/instances/{instance_id}/sem/config_ssh")


def _read(enclosure: Enclosure, path: str) -> str:
    file = host_path(enclosure.inside, path)
    return file.read_text() if file.is_file() else ""


def before_sshd(enclosure: Enclosure, spec: Spec, instance_id: str, config: dict[str, Any]) -> None:
    records = f"/var/lib/cloud/instances/{instance_id}"
    by_mode: dict[int, dict[str, str]] = {
        0o600: {f"{records}/sem/config_ssh": "done\n", f"{records}/cloud-config.txt": json.dumps(config)},
        0o644: {},
    }
    if not _read(enclosure, "/etc/machine-id"):
        by_mode[0o644]["/etc/machine-id"] = f"{uuid.uuid4().hex}\n"
    for file in config.get("write_files", []):
        if file.keys() != {"path", "permissions", "content"} or not isinstance(file["permissions"], str):
            raise ValueError(f"The sandbox's write_files cannot do {file.get('path')}.")
        by_mode.setdefault(int(file["permissions"], 8), {})[file["path"]] = file["content"]

    login = config.get("user", {}).get("name", spec.software.login)
    if login != spec.software.login:
        raise ValueError(f"The sandbox has one user, {spec.software.login}, and cannot add {login}.")
    # Keys that are on the disk already stay.
    authorized = f"/home/{login}/.ssh/authorized_keys"
    by_mode[0o600][authorized] = _read(enclosure, authorized) + "\n".join([*config.get("ssh_authorized_keys", []), ""])

    if config.get("ssh_deletekeys", True) and any(host_path(enclosure.inside, "/etc/ssh").glob("ssh_host_*")):
        enclosure.run(["sh", "-c", "rm -f /etc/ssh/ssh_host_*key*"])
    host_keys = config.get("ssh_keys")
    if not host_keys or "foreign-host-key" in spec.faults:
        key = asyncssh.generate_private_key("ecdsa-sha2-nistp256")
        host_keys = {
            "ecdsa_private": key.export_private_key().decode(),
            "ecdsa_public": key.export_public_key().decode(),
        }
    for name, text in host_keys.items():
        kind, _, half = name.partition("_")
        by_mode[0o600][f"/etc/ssh/ssh_host_{kind}_key{'.pub' if half == 'public' else ''}"] = text
    for mode, files in by_mode.items():
        if files:
            write_files(enclosure, files, mode=mode)


def after_sshd(enclosure: Enclosure, config: dict[str, Any]) -> None:
    """As in cloud-init, a failing command does not stop the next."""
    lines = [line if isinstance(line, str) else shlex.join(line) for line in config.get("runcmd", [])]
    script = "\n".join(["exec >>/var/log/cloud-init-output.log 2>&1", "echo 'cloud-init (simulated)'", *lines])
    enclosure.run(
        ["sh", "-c", f"sh -c {shlex.quote(script)}; mkdir -p /run/cloud-init; : >/run/cloud-init/result.json"]
    )
