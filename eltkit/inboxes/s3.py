"""A prefix in an S3 bucket. Without keys in profiles.yml, boto3 looks for them as it always does."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, ClassVar
from urllib.parse import urlsplit

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from eltkit.inboxes.remote import Entry, Folder
from eltkit.project.addresses import Address, login_settings

# A copy in parts has no limit, but costs a further request and threads of its own.
_LARGEST_PLAIN_COPY = 64 << 20
_SESSION = {
    "access_key_id": "aws_access_key_id",
    "secret_access_key": "aws_secret_access_key",
    "session_token": "aws_session_token",
    "region": "region_name",
    "profile": "profile_name",
}


def connect(address: Address) -> tuple[Any, str, str]:
    """A client, the bucket, and a prefix that is empty or ends in a slash."""
    given = login_settings(address.login, (*_SESSION, "bucket", "endpoint_url"))
    session = boto3.Session(**{name: given[key] for key, name in _SESSION.items() if key in given})
    config = Config(connect_timeout=given["timeout"], read_timeout=given["timeout"], retries={"max_attempts": 2})
    client = session.client("s3", endpoint_url=given.get("endpoint_url"), config=config)
    return client, given.get("bucket", urlsplit(address.url).netloc), f"{address.path.strip('/')}/".lstrip("/")


class S3Inbox:
    """The `RemoteInbox` for s3:// URLs."""

    atomic: ClassVar[bool] = True
    faults: ClassVar[tuple[type[Exception], ...]] = (BotoCoreError, ClientError, Boto3Error)
    at_once: ClassVar[int] = 8

    def __init__(self, address: Address, root: Path) -> None:
        self._client, self._bucket, self._prefix = connect(address)
        self._listed: dict[str, Entry] = {}

    def list(self, known: Mapping[str, Entry]) -> dict[str, Entry]:
        return self._list("", Delimiter="/").files

    def list_folder(self, path: str) -> Folder:
        with _refusals():
            return self._list(path, Delimiter="/")

    def list_below(self, path: str) -> dict[str, Entry]:
        """All that is under a prefix, at a thousand objects to a request."""
        return self._list(path).files

    def _list(self, path: str, **options: str) -> Folder:
        prefix, found = self._prefix + path, Folder({}, {})
        for page in self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=prefix, **options
        ):
            for own in page.get("Contents", ()):
                entry = Entry(own["ETag"], own["Size"], modified=own["LastModified"].timestamp())
                found.files[own["Key"][len(prefix) :]] = entry
            found.folders.update((own["Prefix"][len(prefix) : -1], "") for own in page.get("CommonPrefixes", ()))
        # The console stands in for a folder with an empty object.
        found.files.pop("", None)
        self._listed |= {path + name: entry for name, entry in found.files.items()}
        return found

    def download(self, name: str, out: IO[bytes]) -> None:
        # One request, so that the parts of two versions are never joined.
        with _refusals():
            body = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)["Body"]
        out.writelines(body.iter_chunks(1 << 20))

    def move(self, name: str, folder: str, new_name: str) -> None:
        source = {"Bucket": self._bucket, "Key": self._prefix + name}
        key, unchanged = f"{self._prefix}{folder}/{new_name}", {"CopySourceIfMatch": self._listed[name].version}
        with _refusals():
            if self._listed[name].size < _LARGEST_PLAIN_COPY:
                self._client.copy_object(CopySource=source, Bucket=self._bucket, Key=key, **unchanged)
            else:
                self._client.copy(source, self._bucket, key, unchanged)
        self.delete(name)

    def delete(self, name: str) -> None:
        # An object that was sent again since the listing has not been loaded, and must stay.
        with _refusals():
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name, IfMatch=self._listed[name].version)

    def close(self) -> None:
        self._client.close()


@contextmanager
def _refusals() -> Iterator[None]:
    """Tell the errors that concern one key from those of the whole bucket."""
    try:
        yield
    except ClientError as error:
        code = error.response["Error"].get("Code")
        if code == "InvalidObjectState":
            raise PermissionError(
                "it is in Glacier or an archive tier. Restore it, and the next run takes it"
            ) from None
        if code in ("AccessDenied", "NoSuchKey", "PreconditionFailed"):
            raise PermissionError(str(error)) from None
        raise
