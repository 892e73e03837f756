import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Security

from rmtdist.runtime import tls


def test_a_broken_connection_leaves_the_others_alone():
    tls.dask_setup()
    security = Security.temporary()
    server = security.get_listen_args("scheduler")["ssl_context"]
    client = security.get_connection_args("client")["ssl_context"]

    def connected():
        one, other = socket.socketpair()
        with ThreadPoolExecutor() as pool:
            accepted = pool.submit(server.wrap_socket, one, server_side=True)
            return client.wrap_socket(other), accepted.result()

    (broken, gone), (sound, peer) = connected(), connected()
    with broken, sound, peer:
        gone.close()
        with pytest.raises((ConnectionError, ssl.SSLEOFError)):
            broken.send(b"x")
        sound.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            sound.recv(1)
