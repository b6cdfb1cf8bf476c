"""The program of a process that `background` starts."""

import gc
import os
import pickle
import queue
import threading
from importlib import import_module
from typing import IO

from fusejit.runtime import cache, counters
from fusejit.runtime.cpu.messages import greeting, receive, send


def main() -> None:
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(0, "rb", 0), requests), daemon=True).start()
    replies = os.fdopen(os.dup(1), "wb", 0)
    os.dup2(2, 1)
    entries = cache.withhold()
    gc.disable()
    for module in ("compile", "runtime.cpu.compiler", "runtime.cpu.planner"):
        import_module(f"fusejit.{module}")
    gc.freeze()
    gc.enable()
    replies.write(greeting())
    while True:
        request, before = requests.get(), counters.compiles.total
        try:
            function, args = pickle.loads(request)
            reply = pickle.dumps((function(*args), entries, counters.compiles.total - before))
        except Exception:
            # The parent will make the call itself, and raise the error where it belongs.
            reply = b""
        send(replies, reply)
        entries.clear()


def _listen(pipe: IO[bytes], requests: queue.SimpleQueue[bytes]) -> None:
    """Ends the process with its parent, also in the middle of a task."""
    try:
        while True:
            requests.put(receive(pipe))
    finally:
        os._exit(0)
