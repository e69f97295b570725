"""A folder on an SFTP server, whose host key must be known."""

import logging
import shutil
import socket
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, ClassVar

import paramiko
from paramiko.hostkeys import InvalidHostKey

from eltkit.inboxes.remote import Entry
from eltkit.project.addresses import Address, login_settings

# Its thread logs a traceback for each fault that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class _Refuse(paramiko.MissingHostKeyPolicy):
    """A host key policy that refuses any server whose key is not known."""

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        raise paramiko.SSHException(
            f"its host key ({key.fingerprint}) is not in known_hosts. If the server's owner confirms that "
            f"fingerprint, add the line: {hostname} {key.get_name()} {key.get_base64()}"
        )


class SftpInbox:
    """The `RemoteInbox` for sftp:// URLs."""

    atomic: ClassVar[bool] = False
    faults: ClassVar[tuple[type[Exception], ...]] = (paramiko.SSHException, paramiko.SFTPError, InvalidHostKey)

    def __init__(self, address: Address, root: Path) -> None:
        given = login_settings(address.login, ("key_file", "passphrase", "known_hosts"))
        files = {key: str(root / Path(given[key]).expanduser()) for key in ("key_file", "known_hosts") if key in given}
        own_keys = not given.keys() & {"password", "key_file"}
        self._client = paramiko.SSHClient()
        self._client.load_system_host_keys(files.get("known_hosts"))
        self._client.set_missing_host_key_policy(_Refuse())
        try:
            self._client.connect(
                given.get("host", ""),
                given.get("port", 22),
                given.get("user"),
                given.get("password"),
                key_filename=files.get("key_file"),
                passphrase=given.get("passphrase"),
                timeout=given["timeout"],
                channel_timeout=given["timeout"],
                allow_agent=own_keys,
                look_for_keys=own_keys,
            )
            if (transport := self._client.get_transport()) and isinstance(transport.sock, socket.socket):
                # Otherwise a request that follows another waits 40 ms for the server's delayed acknowledgement.
                transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sftp = self._client.open_sftp()
            if channel := self._sftp.get_channel():
                channel.settimeout(given["timeout"])
            self._sftp.chdir(address.path.removeprefix("/~").lstrip("/") or "." if _at_home(address) else address.path)
        except BaseException:
            self.close()
            raise

    def list(self, known: Mapping[str, Entry]) -> dict[str, Entry]:
        entries = {}
        for item in self._sftp.listdir_attr():
            name = item.filename
            with suppress(FileNotFoundError):
                found = self._sftp.stat(name) if stat.S_ISLNK(item.st_mode or 0) else item
                if stat.S_ISREG(found.st_mode or 0):
                    entries[name] = Entry(f"{found.st_size} {found.st_mtime}", found.st_size or 0)
        return entries

    def download(self, name: str, out: IO[bytes]) -> None:
        with self._sftp.open(name, "rb") as file:
            # Reading ahead costs a thread and a request for the size, which a small file can do without.
            if out.write(file.read(file.MAX_REQUEST_SIZE)) == file.MAX_REQUEST_SIZE:
                file.prefetch(max_concurrent_requests=64)
                shutil.copyfileobj(file, out, file.MAX_REQUEST_SIZE)

    def move(self, name: str, folder: str, new_name: str) -> None:
        with suppress(OSError):
            self._sftp.mkdir(folder)
        self._sftp.rename(name, f"{folder}/{new_name}")

    def delete(self, name: str) -> None:
        self._sftp.remove(name)

    def close(self) -> None:
        self._client.close()


def _at_home(address: Address) -> bool:
    return not address.path or address.path.startswith("/~")
