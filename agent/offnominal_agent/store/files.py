"""Writing a file so that no reader ever sees half of it."""

import os
import secrets
from pathlib import Path


def write_atomically(path: Path, body: bytes) -> None:
    """After a crash or a power cut the file holds all of `body`, or what it held before."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("wb") as file:
            file.write(body)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
