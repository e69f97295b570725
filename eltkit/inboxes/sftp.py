"""A folder on an SFTP server, whose host key must be known."""

import logging
import shutil
import socket
import stat
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate, count
from pathlib import Path
from typing import IO, Any, ClassVar

import paramiko
from paramiko.sftp import CMD_DATA, CMD_READ, int64
from paramiko.ssh_exception import IncompatiblePeer

from eltkit.inboxes.host_keys import Sha1Transport, trust_known_keys
from eltkit.inboxes.remote import Entry, Folder
from eltkit.inboxes.tree import LINKED
from eltkit.project import values
from eltkit.project.addresses import Address, login_settings

# Its thread logs a traceback for each fault that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class _AnyNames(paramiko.SFTPClient):
    """A client that can list a folder in which some name is not UTF-8."""

    def _request(self, *arguments: Any) -> Any:
        kind, message = super()._request(*arguments)  # type: ignore[misc]
        message.get_text = lambda: message.get_string().decode(errors="surrogateescape")
        return kind, message


class _ReadAhead:
    """A file's reads, of which a fixed number are under way at a time.

    paramiko's own `prefetch` stops using its answers once it has caught up with them, and then holds the whole file.
    """

    _AT_ONCE = 64

    def __init__(self, file: Any) -> None:
        self._file, self._answers = file, dict[int, bytes]()

    def _async_response(self, kind: int, message: paramiko.Message, number: int) -> None:
        self._answers[number] = message.get_string() if kind == CMD_DATA else b""

    def copy_to(self, out: IO[bytes]) -> None:
        """Copy until a read is short or fails, and leave the file at that place."""
        file, size, asked = self._file, self._file.MAX_REQUEST_SIZE, deque[int]()
        offsets, data = count(position := file.tell(), size), None
        while data is None or len(data) == size:
            while len(asked) < self._AT_ONCE:
                asked.append(file.sftp._async_request(self, CMD_READ, file.handle, int64(next(offsets)), size))
            position += out.write(data := self._answer(asked.popleft()))
        for number in asked:
            self._answer(number)
        file.seek(position)

    def _answer(self, number: int) -> bytes:
        while number not in self._answers:
            self._file.sftp._read_response()
        return self._answers.pop(number)


class SftpInbox:
    """The `RemoteInbox` for sftp:// URLs."""

    atomic: ClassVar[bool] = False
    faults: ClassVar[tuple[type[Exception], ...]] = (paramiko.SSHException, paramiko.SFTPError)

    def __init__(self, address: Address, root: Path) -> None:
        given = login_settings(address.login, ("key_file", "passphrase", "known_hosts", "allow_sha1"))
        sha1 = values.parse_settings(given, {"allow_sha1": values.flag}, address.login.place).get("allow_sha1")
        files = {key: str(root / Path(given[key]).expanduser()) for key in ("key_file", "known_hosts") if key in given}
        own_keys = not given.keys() & {"password", "key_file"}
        factory: Any = Sha1Transport if sha1 else None
        self._client = paramiko.SSHClient()
        trust_known_keys(self._client, given.get("host", ""), given.get("port", 22), files.get("known_hosts"))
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
                transport_factory=factory,
            )
            transport = self._client.get_transport()
            if not transport or not (sftp := _AnyNames.from_transport(transport)):
                raise paramiko.SSHException("the server offers no SFTP")
            if isinstance(transport.sock, socket.socket):
                # Otherwise a request that follows another waits 40 ms for the server's delayed acknowledgement.
                transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sftp = sftp
            if channel := self._sftp.get_channel():
                channel.settimeout(given["timeout"])
            self._sftp.chdir(address.path.removeprefix("/~").lstrip("/") or "." if _at_home(address) else address.path)
        except BaseException as error:
            self.close()
            if isinstance(error, IncompatiblePeer) and "host key" in str(error) and not sha1:
                advice = "If it can only sign with ssh-rsa, which uses SHA-1, set allow_sha1: true in its connection"
                raise paramiko.SSHException(f"it offers no kind of host key that is safe. {advice}") from None
            raise

    def list(self, known: Mapping[str, Entry]) -> dict[str, Entry]:
        return self.list_folder("").files

    def list_folder(self, path: str) -> Folder:
        if path and stat.S_ISLNK(self._sftp.lstat(_sent(path[:-1])).st_mode or 0):
            raise PermissionError(LINKED)
        folder = Folder({}, {})
        for item in self._sftp.listdir_attr(_sent(path or ".")):
            name, linked = item.filename, stat.S_ISLNK(item.st_mode or 0)
            try:
                found = self._sftp.stat(_sent(path + name)) if linked else item
            except (FileNotFoundError, PermissionError) as error:
                folder.files[name] = Entry("", 0, fault=f"it is a link that can't be followed: {error.strerror}.")
                continue
            if stat.S_ISREG(found.st_mode or 0):
                version = f"{found.st_size} {found.st_mtime}"
                folder.files[name] = Entry(version, found.st_size or 0, modified=found.st_mtime or 0)
            elif stat.S_ISDIR(found.st_mode or 0):
                folder.folders[name] = str(found.st_mtime)
        return folder

    def download(self, name: str, out: IO[bytes]) -> None:
        with self._sftp.open(_sent(name), "rb") as file:
            # Reading ahead costs requests past the end, which a small file can do without.
            if out.write(file.read(file.MAX_REQUEST_SIZE)) == file.MAX_REQUEST_SIZE:
                _ReadAhead(file).copy_to(out)
                # Only a plain read tells the end of the file from a fault, or from a server that gives less at a time.
                shutil.copyfileobj(file, out, file.MAX_REQUEST_SIZE)

    def move(self, name: str, folder: str, new_name: str) -> None:
        with suppress(OSError):
            self._sftp.rename(_sent(name), _sent(f"{folder}/{new_name}"))
            return
        for path in accumulate(folder.split("/"), "{}/{}".format):
            with suppress(OSError):
                self._sftp.mkdir(_sent(path))
        self._sftp.rename(_sent(name), _sent(f"{folder}/{new_name}"))

    def delete(self, name: str) -> None:
        self._sftp.remove(_sent(name))

    def close(self) -> None:
        self._client.close()


def _sent(path: str) -> Any:
    """paramiko takes bytes wherever it takes a path."""
    return path.encode(errors="surrogateescape")


def _at_home(address: Address) -> bool:
    return not address.path or address.path.startswith("/~")
