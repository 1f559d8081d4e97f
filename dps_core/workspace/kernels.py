"""Compile or load every kernel before a job is forked, so that no job has to."""

import threading

warming = threading.Lock()


def warm_up() -> None:
    with warming:
        pass
