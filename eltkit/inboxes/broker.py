"""A connection to a message broker, over STOMP 1.2."""

import logging
import queue
import ssl
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import stomp
from stomp.exception import StompException

from eltkit.inboxes.remote import RemoteError
from eltkit.project.addresses import login_settings
from eltkit.project.profiles import TARGET_KEYS, Output

logging.getLogger("stomp.py").addHandler(logging.NullHandler())

# One output may serve both as a target and as the login for inboxes and replies.
BROKER_KEYS = ("tls", "ca_file", "vhost", *TARGET_KEYS, "destination", "template", "templates")
_PREFETCH = "500"
_HEARTBEAT_MS = 20_000


@dataclass(frozen=True)
class Message:
    """One message from a queue."""

    headers: Mapping[str, str]
    body: bytes


class _Listener:
    """Hands frames from the library's thread to the caller's."""

    def __init__(self) -> None:
        self.frames: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.on_connected = self.on_message = self.on_receipt = self.on_error = self.frames.put

    def on_disconnected(self) -> None:
        self.frames.put(None)


class Broker:
    """A STOMP connection that sends, receives and acknowledges messages. Its methods raise RemoteError."""

    def __init__(self, login: Output, root: Path) -> None:
        given = login_settings(login, BROKER_KEYS)
        self._login, self._timeout = login, given["timeout"]
        self._server = given.get("host", "localhost"), given.get("port", 61614 if given.get("tls") else 61613)
        self._listener, self._messages = _Listener(), deque[Message]()
        self._unconfirmed: set[str] = set()
        self._link = stomp.Connection12(
            [self._server],
            prefer_localhost=False,
            try_loopback_connect=False,
            reconnect_attempts_max=1,
            timeout=self._timeout * 2,
            heartbeats=(_HEARTBEAT_MS, _HEARTBEAT_MS),
            vhost=given.get("vhost", "/"),
            auto_decode=False,
        )
        self._link.set_listener("eltkit", self._listener)
        if given.get("tls"):
            trusted = str(root / given["ca_file"]) if "ca_file" in given else None
            self._link.set_ssl([self._server], ca_certs=trusted, verify=True, ssl_version=ssl.PROTOCOL_TLS_CLIENT)
        try:
            with self._explained():
                self._link.connect(given.get("user"), given.get("password"))
                self._await("CONNECTED")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with suppress(StompException, OSError):
            self._link.transport.disconnect_socket()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (StompException, OSError) as error:
            cause = str(error) or "no connection could be made. Check its host, port and certificate"
            message = f"can't use the broker at {self._server[0]}:{self._server[1]}: {cause.rstrip('.')}."
            raise RemoteError(self._login.scrub(message)) from None

    def _next(self, seconds: float) -> Any:
        """A frame, or None after that long. Messages are put by."""
        try:
            frame = self._listener.frames.get(timeout=max(seconds, 0))
        except queue.Empty:
            return None
        if frame is None:
            raise StompException("the connection was lost")
        if frame.cmd == "ERROR":
            # RabbitMQ gives only a code as the message, and the cause in the body. ActiveMQ's body is a stack trace.
            detail = (frame.body or b"").decode(errors="replace").strip().partition("\n")[0][:300]
            summary = frame.headers.get("message", "it refused")
            raise StompException(summary if summary in detail or not detail else f"{summary}: {detail}")
        if frame.cmd == "RECEIPT":
            self._unconfirmed.discard(frame.headers.get("receipt-id"))
        if frame.cmd == "MESSAGE":
            self._messages.append(Message(frame.headers, frame.body))
        return frame

    def _await(self, command: str) -> None:
        while frame := self._next(self._timeout):
            if frame.cmd == command:
                return
        raise StompException(f"it gave no answer in {self._timeout} s")

    @contextmanager
    def sending(self) -> Iterator[Callable[[str, bytes, Mapping[str, str]], None]]:
        """One transaction, of persistent messages. It ends once the broker has confirmed each one, and the commit.

        RabbitMQ answers a commit at once, and waits for a message to be stored only if that asks for its own receipt.
        """
        numbers = count()

        def put(destination: str, body: bytes, headers: Mapping[str, str]) -> None:
            self._unconfirmed.add(receipt := f"{id}-{next(numbers)}")
            own = {"persistent": "true", "transaction": id, "receipt": receipt}
            self._link.send(destination, body, headers=own | _routing(destination, "destination-type") | dict(headers))
            while self._next(0):
                pass

        with self._explained():
            id = self._link.begin()
            yield put
            self._unconfirmed.add(id)
            self._link.commit(id, receipt=id)
            while self._unconfirmed:
                self._await("RECEIPT")

    def subscribe(self, destination: str) -> None:
        headers = {"activemq.prefetchSize": _PREFETCH, "prefetch-count": _PREFETCH, "receipt": "subscribed"}
        headers |= _routing(destination, "subscription-type")
        with self._explained():
            self._link.subscribe(destination, "eltkit", ack="client-individual", headers=headers)
            self._await("RECEIPT")

    def receive(self, patience: float) -> list[Message]:
        """The messages at hand, or else the first to come within `patience` seconds."""
        deadline = time.monotonic() + patience
        with self._explained():
            while self._next(0.005 if self._messages else deadline - time.monotonic()):
                if self._messages and time.monotonic() > deadline:
                    break
        messages, self._messages = list(self._messages), deque()
        return messages

    def acknowledge(self, messages: Sequence[Message]) -> None:
        """Acknowledge messages, and return once the broker has confirmed the last, and so all of them."""
        with self._explained():
            for message in messages:
                self._link.ack(message.headers["ack"], receipt=uuid.uuid4().hex if message is messages[-1] else None)
            self._await("RECEIPT")


def _routing(destination: str, header: str) -> dict[str, str]:
    """Artemis takes even /queue/name for a topic, and drops what nobody is listening for, unless it is told."""
    return {header: "ANYCAST"} if destination.startswith("/queue/") else {}
