"""A `g2tk` executable for shell scripts that runs each command in a fork, to save the import time of torch."""

import marshal
import os
import socket
import socketserver
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.cli_runner import FORK_CONTEXT, call_main

# It passes its standard streams, arguments, directory and environment to the server, and exits with the reply.
_CLIENT_SOURCE = """#!{python} -IS
import marshal, os, socket, sys

with socket.socket(socket.AF_UNIX) as connection:
    connection.connect({socket_path!r})
    socket.send_fds(connection, [b"-"], [0, 1, 2])
    connection.sendall(marshal.dumps((sys.argv[1:], os.getcwd(), dict(os.environ))))
    connection.shutdown(socket.SHUT_WR)
    sys.exit(connection.recv(1)[0])
"""


class _CommandHandler(socketserver.StreamRequestHandler):
    def handle(self):
        _, descriptors, _, _ = socket.recv_fds(self.request, 1, 3)
        arguments, directory, environment = marshal.loads(self.rfile.read())
        for standard_descriptor, descriptor in enumerate(descriptors):
            os.dup2(descriptor, standard_descriptor)
        os.chdir(directory)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv = ["g2tk", *arguments]
        with open(0, encoding="utf-8") as sys.stdin, open(1, "w", encoding="utf-8") as sys.stdout:
            exit_code = call_main()
        sys.stderr.flush()
        self.request.sendall(bytes([exit_code]))


def _serve_commands(socket_path, ready_event):
    with socketserver.ForkingUnixStreamServer(socket_path, _CommandHandler) as server:
        ready_event.set()
        server.serve_forever()


@contextmanager
def start_command_server():
    """Yield the path of the client executable, which is named `g2tk`."""
    with tempfile.TemporaryDirectory() as directory:  # pytest's directories can be too long for a socket address.
        socket_path, executable = os.path.join(directory, "socket"), Path(directory, "g2tk")
        executable.write_text(_CLIENT_SOURCE.format(python=sys.executable, socket_path=socket_path))
        executable.chmod(0o755)
        ready_event = FORK_CONTEXT.Event()
        server = FORK_CONTEXT.Process(target=_serve_commands, args=(socket_path, ready_event))
        server.start()
        try:
            while not ready_event.wait(0.1):
                assert server.is_alive()
            yield executable
        finally:
            server.kill()
