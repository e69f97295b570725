"""A prefix in an S3 bucket. Without keys in profiles.yml, boto3 looks for them as it always does."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, ClassVar
from urllib.parse import urlsplit

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from eltkit.inboxes.remote import Entry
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
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=self._prefix, Delimiter="/"
        )
        found = (item for page in pages for item in page.get("Contents", ()))
        self._listed = {item["Key"].removeprefix(self._prefix): Entry(item["ETag"], item["Size"]) for item in found}
        return dict(self._listed)

    def download(self, name: str, out: IO[bytes]) -> None:
        # One request, so that the parts of two versions are never joined.
        body = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)["Body"]
        out.writelines(body.iter_chunks(1 << 20))

    def move(self, name: str, folder: str, new_name: str) -> None:
        source = {"Bucket": self._bucket, "Key": self._prefix + name}
        key, unchanged = f"{self._prefix}{folder}/{new_name}", {"CopySourceIfMatch": self._listed[name].version}
        if self._listed[name].size < _LARGEST_PLAIN_COPY:
            self._client.copy_object(CopySource=source, Bucket=self._bucket, Key=key, **unchanged)
        else:
            self._client.copy(source, self._bucket, key, unchanged)
        self.delete(name)

    def delete(self, name: str) -> None:
        # An object that was sent again since the listing has not been loaded, and must stay.
        self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name, IfMatch=self._listed[name].version)

    def close(self) -> None:
        self._client.close()
