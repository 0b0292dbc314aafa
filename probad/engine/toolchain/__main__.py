"""The child process, which answers pickled requests until its standard input closes."""

import gc
import os
import pickle
import resource
import sys
import threading
import time
import traceback

from . import enzyme, pipeline


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _load_enzyme() -> tuple[str, str] | None:
    """Load and check Enzyme. If that fails, return the reply to every request."""
    try:
        enzyme.check_options()
    except (ImportError, OSError, enzyme.EnzymeError) as error:
        return "unavailable", str(error)
    return None


def main() -> None:
    gc.set_threshold(100_000, 20, 20)  # passes make many objects that live until the step ends
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_exit_with_parent, args=[os.getppid()], daemon=True).start()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keep LLVM's output out of the replies
    unavailable = _load_enzyme()
    while True:
        try:
            step, args = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        try:
            reply = unavailable or ("done", getattr(pipeline, step)(*args))
        except pipeline.UndefinedSymbols as error:
            reply = "unknown", error.args[0]
        except enzyme.EnzymeError as error:
            reply = "failed", str(error)
        except Exception:
            reply = "failed", traceback.format_exc(limit=-1)
        pickle.dump(reply, replies)
        replies.flush()


main()
