"""Keeps one broken TLS connection from breaking the others of its thread.

Python leaves a failed write in OpenSSL's error queue, and then reports it for reads of other
sockets (https://github.com/python/cpython/issues/148594). One lost worker would so cut off all
the rest. Dask's ``--preload`` takes this module.
"""

import ssl
from contextlib import suppress
from typing import Any


class _TidySocket(ssl.SSLSocket):
    def send(self, data: Any, flags: int = 0) -> int:
        try:
            return super().send(data, flags)
        except ConnectionError:
            with suppress(ssl.SSLError):  # this failure is the one public way to empty the queue
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("")
            raise


def dask_setup(server: Any = None) -> None:
    """Applies to the connections that this process makes from now on."""
    if ssl.SSLContext.sslsocket_class is ssl.SSLSocket:
        ssl.SSLContext.sslsocket_class = _TidySocket
