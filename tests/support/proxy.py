"""A loopback proxy in front of the tests' Postgres, which cuts the connection at a chosen message."""

import select
import socket
import threading
from contextlib import contextmanager, suppress


class Proxy:
    def __init__(self, server_port):
        self.server_port = server_port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.marker, self.deliver, self.cuts_left, self.cuts, self.on_cut = None, False, 0, 0, None

    def cut(self, marker, *, deliver, times=1, on_cut=None):
        """With `deliver`, the server gets the message and acts on it, but its answer is lost."""
        self.marker, self.deliver, self.cuts_left, self.on_cut = marker, deliver, times, on_cut

    def serve(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self.listener.accept()[0]], daemon=True).start()

    def _relay(self, client):
        with client, socket.create_connection(("127.0.0.1", self.server_port)) as server, suppress(OSError):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                if source is client and self.cuts_left and self.marker in data:
                    self.cuts_left, self.cuts = self.cuts_left - 1, self.cuts + 1
                    if self.deliver:
                        server.sendall(data)
                        server.recv(1 << 16)
                    if self.on_cut:
                        self.on_cut()
                    return
                (server if source is client else client).sendall(data)


@contextmanager
def proxy_to(server_port):
    proxy = Proxy(server_port)
    threading.Thread(target=proxy.serve, daemon=True).start()
    try:
        yield proxy
    finally:
        with suppress(OSError):
            proxy.listener.shutdown(socket.SHUT_RDWR)
        proxy.listener.close()
