"""A folder on an FTP server. With `ftps`, both the login and the data go over verified TLS."""

import ftplib
import re
import socket
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, ClassVar

from eltkit.inboxes.remote import Entry, Folder
from eltkit.inboxes.tree import LINKED
from eltkit.project.addresses import Address, login_settings
from eltkit.project.text import storable


class _Secure(ftplib.FTP_TLS):
    """An FTPS client whose data connections resume the login's TLS session."""

    def ntransfercmd(self, cmd: str, rest: Any = None) -> tuple[socket.socket, int | None]:
        """Most servers insist that the data connection resumes the login's TLS session, which ftplib doesn't do."""
        connection, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        session = getattr(self.sock, "session", None)
        return self.context.wrap_socket(connection, server_hostname=self.host, session=session), size


class FtpInbox:
    """The `RemoteInbox` for ftp:// and ftps:// URLs.

    ftplib is told that the server speaks Latin-1, so that it passes any bytes. Names are then read as UTF-8 here.
    """

    atomic: ClassVar[bool] = False
    faults: ClassVar[tuple[type[Exception], ...]] = (ftplib.Error,)

    def __init__(self, address: Address, root: Path) -> None:
        given = login_settings(address.login, ("ca_file",))
        self._ftp = ftplib.FTP(encoding="latin-1")
        self._has_mlsd, self._home = True, ""
        if "ftps" in (address.scheme, address.login.type):
            authority = root / Path(given["ca_file"]).expanduser() if "ca_file" in given else None
            self._ftp = _Secure(context=ssl.create_default_context(cafile=authority), encoding="latin-1")
        try:
            self._ftp.connect(given.get("host", ""), given.get("port", 21), given["timeout"])
            self._ftp.login(_sent(given.get("user", "")), _sent(given.get("password", "")))
            if isinstance(self._ftp, _Secure):
                self._ftp.prot_p()
            if folder := address.path.removeprefix("/"):
                self._ftp.cwd(_sent(folder))
        except BaseException:
            self.close()
            raise

    def list(self, known: Mapping[str, Entry]) -> dict[str, Entry]:
        return self._list().files

    def list_folder(self, path: str) -> Folder:
        if not path:
            return self._list()
        self._home = self._home or self._ftp.pwd()
        with _refusals():
            self._ftp.cwd(_sent(path[:-1]))
            try:
                # A listing without MLSD can't tell a link from a folder, and one may lead back to where it is.
                if (
                    not self._ftp.pwd()
                    .rstrip("/")
                    .lower()
                    .endswith(f"{self._home.rstrip('/')}/{_sent(path[:-1])}".lower())
                ):
                    raise PermissionError(LINKED)
                return self._list()
            finally:
                self._ftp.cwd(self._home)

    def _list(self) -> Folder:
        listed, found = self._facts(), Folder({}, {})
        self._ftp.voidcmd("TYPE I")
        for name, facts in listed.items():
            kind = facts.get("type", "").lower()
            if kind == "dir":
                found.folders[_received(name)] = facts.get("modify", "")
            elif kind not in ("cdir", "pdir") and name not in (".", ".."):
                self._add(name, facts if kind == "file" else {}, found)
        if faulty := [name for name, entry in found.files.items() if entry.fault]:
            for name in set(faulty) - set(map(_received, self._facts())):
                del found.files[name]
        return found

    def _facts(self) -> dict[str, dict[str, str]]:
        if self._has_mlsd:
            try:
                return dict(self._ftp.mlsd())
            except ftplib.error_perm as error:
                # vsftpd and IIS don't know MLSD, and a server may forbid it, or just forbid this folder.
                self._has_mlsd = not str(error).startswith("50")
        return {name.rpartition("/")[2]: {} for name in self._names()}

    def _names(self) -> Sequence[str]:
        try:
            return self._ftp.nlst()
        except (ftplib.error_temp, ftplib.error_perm) as error:
            # Some servers answer for an empty folder with the codes that others use for a forbidden one.
            if re.match("[45]50 .*no (such )?(files?|data sets|members)", str(error), re.IGNORECASE):
                return []
            raise

    def _add(self, name: str, facts: dict[str, str], found: Folder) -> None:
        try:
            size = int(facts.get("size") or self._ftp.size(name) or 0)
            time = facts.get("modify") or self._ftp.sendcmd(f"MDTM {name}")[4:]
            found.files[_received(name)] = Entry(f"{size} {time}", size, modified=_seconds(time))
        except ftplib.error_perm as error:
            # A folder, a file that has just gone, and a command that is forbidden all get 550.
            if not facts and self._is_folder(name):
                found.folders[_received(name)] = ""
            else:
                fault = f"the server won't give its size and time ({error}). Have it allow MLSD, or SIZE and MDTM."
                found.files[_received(name)] = Entry("", 0, fault=fault)

    def _is_folder(self, name: str) -> bool:
        here = self._ftp.pwd()
        try:
            self._ftp.cwd(name)
        except ftplib.error_perm:
            return False
        self._ftp.cwd(here)
        return True

    def download(self, name: str, out: IO[bytes]) -> None:
        with _refusals():
            self._ftp.retrbinary(f"RETR {_sent(name)}", out.write, 1 << 16)

    def move(self, name: str, folder: str, new_name: str) -> None:
        with suppress(ftplib.error_perm):
            self._ftp.rename(_sent(name), _sent(f"{folder}/{new_name}"))
            return
        for path in accumulate(folder.split("/"), "{}/{}".format):
            with suppress(ftplib.error_perm):
                self._ftp.mkd(_sent(path))
        with _refusals():
            self._ftp.rename(_sent(name), _sent(f"{folder}/{new_name}"))

    def delete(self, name: str) -> None:
        with _refusals():
            self._ftp.delete(_sent(name))

    def close(self) -> None:
        self._ftp.close()


def _seconds(time: str) -> float:
    """RFC 3659 has times in UTC, as YYYYMMDDHHMMSS with perhaps a fraction. Not every server does."""
    try:
        return datetime.fromisoformat(f"{time[:8]}T{time[8:]}Z").timestamp()
    except ValueError:
        return 0.0


def _sent(text: object) -> str:
    return str(text).encode(errors="surrogateescape").decode("latin-1")


def _received(name: str) -> str:
    return name.encode("latin-1").decode(errors="surrogateescape")


@contextmanager
def _refusals() -> Iterator[None]:
    """Codes from 550 concern one file or folder."""
    try:
        yield
    except ftplib.error_perm as error:
        if str(error).startswith("55"):
            raise PermissionError(storable(_received(str(error)))) from None
        raise
