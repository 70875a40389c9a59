"""One of the ranks that launch.py starts."""

import json
import logging
import os
import sys
import threading
from pathlib import Path
from pkgutil import resolve_name

from gliofit.errors import GliofitError
from gliofit.parallel.launch import MARK, run_job
from gliofit.parallel.stopping import StopRequest
from gliofit.parallel.world import given_world, is_lead


def _answer(**message: object) -> None:
    os.write(sys.stdout.fileno(), f"{MARK}{json.dumps(message)}\n".encode())


class _ToLauncher(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _answer(log=record.getMessage(), level=record.levelno, progress=getattr(record, "progress", None))


def _main() -> None:
    log = logging.getLogger("gliofit")
    log.setLevel(logging.INFO)
    log.addHandler(_ToLauncher())
    # Unbuffered, as Python can't shut down while a thread waits on a buffered stream.
    orders = os.fdopen(sys.stdin.fileno(), "rb", buffering=0, closefd=False)
    try:
        world = given_world()
        assert world
        order = world.share(lambda: json.loads(Path(sys.argv[1]).read_text()))
        sys.argv = order["argv"]  # outputs record the user's command, not this one
        stop = StopRequest(order["deadline"])

        def await_stop() -> None:
            stop.make(orders.readline().decode().strip() or "the launcher has gone")

        if world.rank == 0:
            threading.Thread(target=await_stop, daemon=True).start()
        job = resolve_name(order["job"])
        result = run_job(world, job, order["request"], stop, lambda text: _answer(error=text))
        outcome = {"result": result}
    except GliofitError as error:
        outcome = {"error": str(error), "kind": type(error).__name__}
    if is_lead():
        _answer(**outcome)


_main()
