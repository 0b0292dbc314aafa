"""The child process: answer pickled requests from standard input until it closes."""

import os
import pickle
import resource
import sys
import threading
import time
import traceback

from . import enzyme, steps


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_exit_with_parent, args=[os.getppid()], daemon=True).start()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # LLVM's own printing must not reach the replies
    enzyme.start()
    while True:
        try:
            step, args = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        try:
            reply = "done", getattr(steps, step)(*args)
        except steps.UnknownSymbols as error:
            reply = "unknown", error.args[0]
        except enzyme.EnzymeError as error:
            reply = "failed", str(error)
        except Exception:
            reply = "failed", traceback.format_exc(limit=-1)
        pickle.dump(reply, replies)
        replies.flush()


main()
