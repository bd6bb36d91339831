"""What each model was made from, which is what a retrain of that model starts from.

models/MONITOR/VERSION/origin.json
models/MONITOR/references/HASH       a reference period, shared by the versions that were made from it
models/MONITOR/reference             the one that the first release kept, for versions with no origin
"""

import hashlib
from collections.abc import Collection
from pathlib import Path

import msgspec

from offnominal_agent.core.model import Model
from offnominal_agent.store import drafts
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.files import locked, write_atomically
from offnominal_agent.store.training_records import Baselines

SPARE_BYTES = 2**30
"""For reference periods other than those of the current model and the one before it. A camera's are large."""
_FILE = "origin.json"


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    reference: str
    taken: int
    """When that period was read or declared. It stays the same while a declared one grows."""
    baselines: Baselines
    replaces: str | None
    """The version that was scoring when this one was made."""


def reference_name(reference: bytes) -> str:
    return hashlib.sha256(reference).hexdigest()[:32]


def read(bundles: Bundles, version: str) -> Origin | None:
    """A damaged one counts as none, since it must not stand in the way of a rollback."""
    try:
        return msgspec.json.decode((bundles.folder / version / _FILE).read_bytes(), type=Origin)
    except (FileNotFoundError, ValueError):
        return None


def reference_file(bundles: Bundles, version: str) -> Path:
    return _file_of(bundles, read(bundles, version))


def save(bundles: Bundles, model: Model, origin: Origin, reference: bytes) -> Model:
    """Stores a new version. Its reference period goes first, so that no version is ever without one."""
    bundles.make_folder()
    with locked(bundles.folder):
        _keep(bundles, origin, reference)
        return bundles.save(model, {_FILE: msgspec.json.encode(origin)})


def repair(bundles: Bundles, version: str, origin: Origin, reference: bytes) -> None:
    """For a version whose reference period was lost."""
    with locked(bundles.folder):
        _keep(bundles, origin, reference)
        write_atomically(bundles.folder / version / _FILE, msgspec.json.encode(origin))


def sweep(bundles: Bundles, needed: Collection[str | None]) -> None:
    """Removes the reference periods that no version uses, the oldest over the budget, and killed drafts."""
    with locked(bundles.folder):
        kept = {reference_file(bundles, version) for version in needed if version}
        room = SPARE_BYTES
        for path in (reference_file(bundles, version) for version in reversed(bundles.versions())):
            if path not in kept and path.exists() and (size := path.stat().st_size) <= room:
                kept.add(path)
                room -= size
        for path in {_file_of(bundles, None), *bundles.folder.glob("references/[!.]*")} - kept:
            path.unlink(missing_ok=True)
        for folder in (bundles.folder, bundles.folder / "references"):
            drafts.remove_abandoned(folder)


def _file_of(bundles: Bundles, origin: Origin | None) -> Path:
    return bundles.folder / "references" / origin.reference if origin else bundles.folder / "reference"


def _keep(bundles: Bundles, origin: Origin, reference: bytes) -> None:
    path = _file_of(bundles, origin)
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, reference)
