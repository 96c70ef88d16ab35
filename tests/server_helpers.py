"""A server in this process, on a loopback port."""

import socket
import threading
from contextlib import contextmanager

import uvicorn

from decoder import Recognizer
from decoder.server.access import AccessPolicy
from decoder.server.app import create_app
from decoder.server.options import RecognizerFactory
from decoder.server.service import ServerLimits, Service

TOKEN = "token-of-the-tests"


@contextmanager
def run_server(recognizer=None, access=None, offered=(), allow_learning=False, **limits):
    """Run a server in a thread, and yield its "host:port"."""
    factory = RecognizerFactory(recognizer or Recognizer(), offered)
    service = Service(factory, ServerLimits(**limits), access or AccessPolicy(), allow_learning, token=TOKEN)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(service), log_level="error"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
