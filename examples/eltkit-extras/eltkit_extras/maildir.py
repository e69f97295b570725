"""An inbox of the attachments in a Maildir, as in maildir:///var/mail/suppliers. It only reads."""

import email
import email.policy
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, ClassVar

from eltkit.inboxes.remote import Entry, RemoteError
from eltkit.project.addresses import Address


class MaildirInbox:
    # A message appears in new/ only once it is whole.
    atomic: ClassVar[bool] = True
    faults: ClassVar[tuple[type[Exception], ...]] = ()

    def __init__(self, address: Address, root: Path) -> None:
        self.files: dict[str, bytes] = {}
        for path in sorted(path for part in ("cur", "new") for path in Path(address.path, part).iterdir()):
            message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
            for part in message.iter_attachments():
                name, data = Path(part.get_filename() or "").name, part.get_payload(decode=True)
                if name and isinstance(data, bytes) and self.files.setdefault(name, data) != data:
                    raise RemoteError(f"two messages in {address} have a different {name}. Remove one.")

    def list(self, known: Mapping[str, Entry]) -> dict[str, Entry]:
        return {name: Entry(hashlib.sha256(data).hexdigest(), len(data)) for name, data in self.files.items()}

    def download(self, name: str, out: IO[bytes]) -> None:
        out.write(self.files[name])

    def move(self, name: str, folder: str, new_name: str) -> None:
        self.delete(name)

    def delete(self, name: str) -> None:
        raise RemoteError("mail is only read. Leave after_load empty.")

    def close(self) -> None:
        pass
