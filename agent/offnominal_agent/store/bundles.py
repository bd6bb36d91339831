"""Models on disk. A version is a folder that never changes, and an atomic pointer names the current one.

models/MONITOR/current
models/MONITOR/name         only where the name is too long to be the folder's
models/MONITOR/VERSION/model.json
models/MONITOR/VERSION/arrays.safetensors
"""

import hashlib
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
import numpy as np
import safetensors.numpy

from offnominal_agent.clock import now
from offnominal_agent.config import Monitor, configured_name
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.mismatches import differences
from offnominal_agent.core.model import FitReport, Model
from offnominal_agent.core.timestamps import iso_seconds
from offnominal_agent.errors import UserError
from offnominal_agent.store import drafts
from offnominal_agent.store.files import file_name, write_atomically
from offnominal_agent.text import listed
from offnominal_detectors.contract import Array

FORMAT = 3
"""An older bundle lacks only fields that have defaults. Patch memory migrates its own state."""
_SHARED_FROM = 2**14
"""Equal arrays of so many bytes are stored and loaded once, as a network's weights are for all products."""


class _Manifest(msgspec.Struct):
    format: int
    sha256: str = ""
    """Of `model` as written, followed by the arrays' file."""
    model: msgspec.Raw = msgspec.Raw()


class _Channels(msgspec.Struct):
    channels: tuple[str, ...]


class _Limits(msgspec.Struct):
    limits: Limits
    mode: float = 0.0


class Described(msgspec.Struct, kw_only=True):
    """The fields of a model that hold no arrays."""

    version: str
    created: int
    settings: dict[str, Any]
    layout: _Channels
    mode_models: list[_Limits] = msgspec.field(name="baselines")
    report: FitReport


class _Words(msgspec.Struct):
    model: Described


class Bundles:
    """The versions of one monitor's model."""

    def __init__(self, data_dir: Path, name: str) -> None:
        self.name, self._data_dir = name, data_dir
        self.folder = data_dir / "models" / file_name(name)

    @classmethod
    def serving(cls, data_dir: Path, name: str) -> "Bundles":
        """An asset with no model of its own uses the one fitted for its monitor as a whole."""
        own = cls(data_dir, name)
        return own if "." not in name or own.current() else cls(data_dir, configured_name(name))

    @property
    def shared(self) -> "Bundles | None":
        """For an asset, its monitor's."""
        return Bundles(self._data_dir, configured_name(self.name)) if "." in self.name else None

    @staticmethod
    def names(data_dir: Path) -> list[str]:
        return sorted(_name_of(path.parent) for path in data_dir.glob("models/*/current"))

    def make_folder(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if _name_of(self.folder) != self.name:
            write_atomically(self.folder / "name", self.name.encode())

    def current(self) -> str | None:
        try:
            return (self.folder / "current").read_text(errors="replace").strip()
        except FileNotFoundError:
            return None

    def versions(self) -> list[str]:
        """Oldest first."""
        return sorted(path.parent.name for path in self.folder.glob("[0-9]*/model.json"))

    def save(self, model: Model, more_files: Mapping[str, bytes] = {}) -> Model:
        """Stores a new version, without making it current, and returns the model with its name."""
        created = now()
        stamp = iso_seconds(created).replace("-", "").replace(":", "")
        version = f"{stamp}-{created % 1_000_000 // 1000:03}{secrets.token_hex(1)}"
        model = msgspec.structs.replace(model, version=version, created=created)
        arrays: dict[str, Array] = {}
        names: dict[object, str] = {}

        def by_name(given: Array) -> str:
            array, name = np.array(given, order="C"), str(len(arrays))
            if array.nbytes >= _SHARED_FROM:
                name = names.setdefault((array.dtype, array.shape, hashlib.sha256(array.data).digest()), name)
            arrays.setdefault(name, array)
            return name

        described = msgspec.json.encode(model, enc_hook=by_name)
        tensors = safetensors.numpy.save(arrays)
        manifest = _Manifest(FORMAT, hashlib.sha256(described + tensors).hexdigest(), msgspec.Raw(described))
        self.make_folder()
        with drafts.folder(self.folder) as draft:
            write_atomically(draft / "arrays.safetensors", tensors)
            write_atomically(draft / "model.json", msgspec.json.encode(manifest))
            for name, body in more_files.items():
                write_atomically(draft / name, body)
            draft.rename(self.folder / version)
        return model

    def activate(self, version: str | None) -> None:
        """With none, an asset goes back to its monitor's model."""
        if version is None:
            (self.folder / "current").unlink()
            return
        self._require(version)
        write_atomically(self.folder / "current", version.encode())

    def load(self, version: str) -> Model:
        self._require(version)
        folder = self.folder / version
        try:
            manifest = msgspec.json.decode((folder / "model.json").read_bytes(), type=_Manifest)
            if manifest.format > FORMAT:
                raise UserError(f"{self.name}: model {version} is from a newer offnominal. Upgrade this one.")
            tensors = (folder / "arrays.safetensors").read_bytes()
            if hashlib.sha256(bytes(manifest.model) + tensors).hexdigest() != manifest.sha256:
                raise ValueError("its checksum does not match")
            arrays = safetensors.numpy.load(tensors)

            def array_named(kind: type, name: Any) -> Array:
                # The buffers and views behind a loaded array outweigh a small one. A copy has none.
                return arrays[name] if arrays[name].nbytes >= _SHARED_FROM else np.array(arrays[name])

            return msgspec.json.decode(manifest.model, type=Model, dec_hook=array_named)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise UserError(f"{self.name}: model {version} is damaged ({error}). {self._way_out}") from None

    def described(self, version: str) -> Described:
        """Only its words, since a camera's arrays are too large to load for a list."""
        try:
            return msgspec.json.decode((self.folder / version / "model.json").read_bytes(), type=_Words).model
        except (OSError, ValueError) as error:
            raise UserError(f"it cannot be read: {error}") from None

    def known_modes(self) -> list[float]:
        """Of the current model, if there is one."""
        version = self.current()
        return [each.mode for each in self.described(version).mode_models] if version else []

    def load_for(self, monitor: Monitor, version: str | None = None) -> Model:
        """This version or the current one, refused if it does not fit the monitor's config."""
        version = version or self.current()
        if version is None:
            if assets := [name for name in self.names(self._data_dir) if name.startswith(f"{self.name}.")]:
                raise UserError(
                    f"{self.name} has no shared model. These assets have their own: {listed(assets)}. "
                    f"Name one of them, or fit another: offnominal-train fit {self.name}.ASSET"
                )
            raise UserError(f"{self.name} has no model yet. Fit one: offnominal-train fit {self.name}")
        model = self.load(version)
        if found := differences(model, monitor):
            raise UserError(
                f"{self.name}: the model does not match the config: {'; '.join(found)}. {self._way_out}"
            )
        return model

    @property
    def _way_out(self) -> str:
        return f"Fit again: offnominal-train fit {self.name}"

    def _require(self, version: str) -> None:
        if version not in self.versions():
            raise UserError(f'{self.name}: there is no model "{version}". {self._way_out}')


def _name_of(folder: Path) -> str:
    try:
        return (folder / "name").read_bytes().decode(errors="replace")
    except FileNotFoundError:
        return unquote(folder.name)
