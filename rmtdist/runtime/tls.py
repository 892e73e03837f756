"""Keeps one broken TLS connection from breaking the others of its thread.

Python leaves a failed write in OpenSSL's error queue, and then reports it for reads of other
sockets (https://github.com/python/cpython/issues/148594). One lost worker would so cut off all
the rest. Dask's ``--preload`` takes this module.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def _confirmed(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Believe a lost connection only if it is still lost with the queue empty."""

    def attempt(*arguments: Any, **keywords: Any) -> Any:
        try:
            return operation(*arguments, **keywords)
        except ConnectionError:
            with suppress(ssl.SSLError):  # this failure is a public way to empty the queue
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("")
        return operation(*arguments, **keywords)

    return attempt


class _TidySocket(ssl.SSLSocket):
    read = _confirmed(ssl.SSLSocket.read)
    send = _confirmed(ssl.SSLSocket.send)


def dask_setup(server: Any = None) -> None:
    """Applies to the connections that this process makes from now on."""
    if ssl.SSLContext.sslsocket_class is ssl.SSLSocket:
        ssl.SSLContext.sslsocket_class = _TidySocket
