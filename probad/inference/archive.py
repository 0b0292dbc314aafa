"""The container of a saved result: a ZIP file of one JSON header and some NumPy arrays."""

import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from probad.errors import DataError

FilePath = str | os.PathLike[str]
Arrays = Mapping[str, NDArray[Any]]

VERSION = 1
_HEADER = "probad.json"
_NAME_OFFSET = 30  # of the first member's name in a ZIP file


def write_archive(path: FilePath, header: Mapping[str, Any], arrays: Arrays) -> None:
    """Any file at the path stays as it is until the new one is complete and on the disk."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {path}, which is a folder or a device. Name a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    draft = target.with_name(f".probad-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            _write(file, {"version": VERSION, **header, "arrays": list(arrays)}, arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def read_archive(path: FilePath) -> tuple[dict[str, Any], Arrays]:
    with open(Path(path).expanduser(), "rb") as file:
        start = file.read(_NAME_OFFSET + len(_HEADER))
        try:
            with zipfile.ZipFile(file) as archive:
                if _HEADER in archive.namelist():
                    return _read(archive, path)
            reason = "its list of contents is incomplete"
        except (DataError, MemoryError):
            raise
        except Exception as error:  # damage takes many forms in zipfile, zlib, json and NumPy
            is_cut = isinstance(error, zipfile.BadZipFile) and "not a zip" in str(error)
            reason = "it is cut short or was altered" if is_cut else str(error)
    if start.endswith(_HEADER.encode()):
        raise damaged(path, reason)
    if len(start) < _NAME_OFFSET + len(_HEADER) and b"PK\3\4".startswith(start[:4]):
        raise damaged(path, "it is cut short" if start else "it is empty")
    hint = " It looks like a pickle, which load never runs." if start[:1] == b"\x80" else ""
    raise DataError(f"{path} is not a result that probad saved.{hint}")


def damaged(path: FilePath, reason: str) -> DataError:
    return DataError(
        f"{path} is damaged: {reason.rstrip('.')}. Copy it again as a binary file, or save the "
        "result again."
    )


def _write(file: IO[bytes], header: Mapping[str, Any], arrays: Arrays) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(_HEADER), json.dumps(header, indent=1, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(_member(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _member(name: str) -> zipfile.ZipInfo:
    """It has no date, so that the same result gives the same bytes."""
    member = zipfile.ZipInfo(name)
    member.external_attr = 0o644 << 16
    return member


def _read(archive: zipfile.ZipFile, path: FilePath) -> tuple[dict[str, Any], Arrays]:
    header = json.loads(archive.read(_HEADER))
    if type(version := header.get("version")) is not int or version < 1:
        raise damaged(path, "it has no format version")
    if version > VERSION:
        raise DataError(
            f"{path} has format version {version}, and this probad reads up to {VERSION}. "
            "It was saved by a newer probad: upgrade to open it."
        )
    if (spoilt := archive.testzip()) is not None:  # before an array's shape is believed
        raise damaged(path, f"{spoilt} fails its checksum")
    arrays = {}
    for name in header["arrays"]:
        with archive.open(f"{name}.npy") as member:
            arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
    return header, arrays
