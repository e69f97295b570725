"""Serving the pages on loopback until a signal stops it."""

import errno
import logging
import os
import signal
import socket
import threading
import webbrowser
from contextlib import closing, suppress

from waitress.server import create_server

from eltkit.errors import MachineError
from eltkit.web.app import LARGEST_UPLOAD, create_app
from eltkit.web.guards import AccessGuard
from eltkit.web.site import Site

HOST = "127.0.0.1"
USUAL_PORT = 8470


def serve(site: Site, port: int | None, *, browser: bool) -> None:
    with closing(site), _listen(port) as listener:
        guard = AccessGuard(listener.getsockname()[1])
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        app, limit = create_app(site, guard), LARGEST_UPLOAD * 2
        # A path without the prefix is served too, which keeps the printed address short. Every link has it.
        server = create_server(app, sockets=[listener], url_prefix=guard.prefix, threads=8, max_request_body_size=limit)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        address = f"http://{HOST}:{guard.port}/?token="
        with suppress(KeyboardInterrupt):
            print(f"Open {address}{guard.token}")
            print(
                f"{'It is read-only. ' if site.read_only else ''}Keep the address to yourself. Ctrl-C stops it.",
                flush=True,
            )
            if browser:
                threading.Thread(target=webbrowser.open, args=[address + guard.ticket()], daemon=True).start()
            server.run()


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(0)
        cause = os.strerror(error.errno or 0).lower()
        raise MachineError(f"can't listen on port {port or USUAL_PORT}: {cause}. Choose another with --port.") from None
