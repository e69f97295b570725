"""A folder on an FTP server. With `ftps`, both the login and the data go over verified TLS."""

import ftplib
import re
import socket
import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, ClassVar

from eltkit.inboxes.remote import Entry
from eltkit.project.addresses import Address, login_settings


class _Secure(ftplib.FTP_TLS):
    """An FTPS client whose data connections resume the login's TLS session."""

    def ntransfercmd(self, cmd: str, rest: Any = None) -> tuple[socket.socket, int | None]:
        """Most servers insist that the data connection resumes the login's TLS session, which ftplib doesn't do."""
        connection, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        session = getattr(self.sock, "session", None)
        return self.context.wrap_socket(connection, server_hostname=self.host, session=session), size


class FtpInbox:
    """The `RemoteInbox` for ftp:// and ftps:// URLs."""

    atomic: ClassVar[bool] = False
    faults: ClassVar[tuple[type[Exception], ...]] = (ftplib.Error,)

    def __init__(self, address: Address, root: Path) -> None:
        given = login_settings(address.login, ("ca_file",))
        self._ftp = ftplib.FTP()
        if "ftps" in (address.scheme, address.login.type):
            authority = root / Path(given["ca_file"]).expanduser() if "ca_file" in given else None
            self._ftp = _Secure(context=ssl.create_default_context(cafile=authority))
        try:
            self._ftp.connect(given.get("host", ""), given.get("port", 21), given["timeout"])
            self._ftp.login(given.get("user", ""), given.get("password", ""))
            if isinstance(self._ftp, _Secure):
                self._ftp.prot_p()
            if folder := address.path.removeprefix("/"):
                self._ftp.cwd(folder)
        except BaseException:
            self.close()
            raise

    def list(self, known: Mapping[str, Entry]) -> dict[str, Entry]:
        try:
            listed = {name: facts for name, facts in self._ftp.mlsd() if facts.get("type", "").lower() == "file"}
        except ftplib.error_perm:
            # vsftpd and IIS don't know MLSD, and a server may forbid it.
            listed = {name: {} for name in self._names()}
        self._ftp.voidcmd("TYPE I")
        return {name: entry for name, facts in listed.items() if (entry := self._entry(name, facts))}

    def _names(self) -> Sequence[str]:
        try:
            return self._ftp.nlst()
        except (ftplib.error_temp, ftplib.error_perm) as error:
            # Some servers answer for an empty folder with the codes that others use for a forbidden one.
            if re.match("[45]50 .*no (such )?(files?|data sets|members)", str(error), re.IGNORECASE):
                return []
            raise

    def _entry(self, name: str, facts: dict[str, str]) -> Entry | None:
        try:
            size = int(facts.get("size") or self._ftp.size(name) or 0)
            return Entry(f"{size} {facts.get('modify') or self._ftp.sendcmd(f'MDTM {name}')[4:]}", size)
        except ftplib.error_perm as error:
            # A folder, a file that has just gone, and a command that is forbidden all get 550.
            if not facts and (self._is_folder(name) or name not in self._names()):
                return None
            raise ftplib.error_perm(
                f"the server won't give the size and time of {name} ({error}). Have it allow MLSD, or SIZE and MDTM"
            ) from None

    def _is_folder(self, name: str) -> bool:
        here = self._ftp.pwd()
        try:
            self._ftp.cwd(name)
        except ftplib.error_perm:
            return False
        self._ftp.cwd(here)
        return True

    def download(self, name: str, out: IO[bytes]) -> None:
        self._ftp.retrbinary(f"RETR {name}", out.write, 1 << 16)

    def move(self, name: str, folder: str, new_name: str) -> None:
        with suppress(ftplib.error_perm):
            self._ftp.mkd(folder)
        self._ftp.rename(name, f"{folder}/{new_name}")

    def delete(self, name: str) -> None:
        self._ftp.delete(name)

    def close(self) -> None:
        self._ftp.close()
