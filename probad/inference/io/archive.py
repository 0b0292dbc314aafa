"""The container of a saved result: a ZIP file of one JSON header and some NumPy arrays."""

import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from probad.errors import DataError

FilePath = str | os.PathLike[str]
Arrays = Mapping[str, NDArray[Any]]

VERSION = 2  # the highest that can be read
_HEADER = "probad.json"
_NAME_OFFSET = 30  # of the first member's name in a ZIP file
# `save` does not compress, but a file that was packed again may be, by up to this factor or size.
_MAX_INFLATION, _ANY_INFLATION_BYTES = 20, 16 << 20
_MAX_EMPTY_SIZE = 10**7
_HINTS = {  # by a file's first bytes
    b"\x80": "It looks like a pickle, which load never runs. If you trust it, use pickle.load.",
    b"PK\3\4": "It is a ZIP file of something else. If a saved result is inside, extract that.",
    b"\x1f\x8b": "It is compressed with gzip. If it holds a saved result, decompress it.",
    b"version https://git-lfs": "It is a Git LFS pointer: run git lfs pull.",
}


def write_archive(path: FilePath, header: Mapping[str, Any], arrays: Arrays) -> None:
    """Write a file atomically: any old one stays until the new one is complete and on disk."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {path}, which is a folder or a device. Name a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    # Replacing a file needs only the right to write its folder, and root may write any file.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"Cannot save to {path}, which is write-protected.")
    temporary = target.with_name(f".probad-{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            _write(file, {**header, "arrays": list(arrays)}, arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def read_archive(path: FilePath) -> tuple[dict[str, Any], Arrays]:
    """Read the header and the arrays, or raise a `DataError` that says what is wrong."""
    with open(Path(path).expanduser(), "rb") as file:
        start = file.read(2 * _NAME_OFFSET + len(_HEADER))  # text mode may have moved the name
        is_ours = _HEADER.encode() in start
        reason, cause = "its list of contents is incomplete", None
        try:
            with zipfile.ZipFile(file) as archive:
                if _HEADER in archive.namelist():
                    is_ours = True
                    _require_modest_size(archive, os.fstat(file.fileno()).st_size, path)
                    return _read(archive, path)
                if any(name.endswith(f"/{_HEADER}") for name in archive.namelist()):
                    raise damaged(path, "it was unpacked, and packed again inside a folder")
        except (DataError, MemoryError):
            raise
        except zipfile.BadZipFile:
            reason = "it is cut short or was altered"
        except json.JSONDecodeError as error:
            reason = f"{_HEADER} is not JSON ({error})"
        except Exception as error:  # zipfile, zlib and NumPy raise a dozen types on corrupt input
            reason, cause = str(error), error
    if is_ours:
        raise damaged(path, reason) from cause
    if len(start) < _NAME_OFFSET + len(_HEADER) and b"PK\3\4".startswith(start[:4]):
        raise damaged(path, "it is cut short" if start else "it is empty")
    hints = [hint for magic, hint in _HINTS.items() if start.startswith(magic)]
    raise DataError(" ".join([f"{path} is not a result that probad saved.", *hints]))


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
    """Describe a ZIP member with no date, so that the same result gives the same bytes."""
    member = zipfile.ZipInfo(name)
    member.external_attr = 0o644 << 16
    return member


def _require_modest_size(archive: zipfile.ZipFile, file_size: int, path: FilePath) -> None:
    """Refuse an archive that would take far more memory than its size, before unpacking any."""
    members = archive.infolist()
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise damaged(path, "it is compressed by a method other than deflate")
    size = sum(member.file_size for member in members)
    if size > max(_MAX_INFLATION * file_size, _ANY_INFLATION_BYTES):
        raise damaged(path, f"its {file_size:,} bytes claim to unpack to {size:,}")


def _read_array(archive: zipfile.ZipFile, name: str, path: FilePath) -> NDArray[Any]:
    """Read an array, whose declared shape must fit its bytes, since NumPy allocates it first."""
    npy, size = np.lib.format, archive.getinfo(name).file_size
    with archive.open(name) as member:
        is_first = npy.read_magic(member) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(
            member
        )
        if math.prod(shape) * max(dtype.itemsize, 1) > size or is_vast_and_empty(shape):
            raise damaged(path, f"{name} declares the shape {shape}, but has {size:,} bytes")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def is_vast_and_empty(shape: Sequence[int]) -> bool:
    """Tell whether a shape takes no room in a file, though its other axes would in memory."""
    return 0 in shape and math.prod(filter(None, shape)) > _MAX_EMPTY_SIZE


def _read(archive: zipfile.ZipFile, path: FilePath) -> tuple[dict[str, Any], Arrays]:
    with archive.open(_HEADER) as member:  # with no size given, all is inflated before it is cut
        header = json.loads(member.read(archive.getinfo(_HEADER).file_size + 1))
    version = header.get("version") if isinstance(header, dict) else None
    if type(version) is not int or version < 1:
        raise damaged(path, "it has no format version that is a whole number")
    if version > VERSION:
        raise DataError(
            f"{path} has format version {version}, and this probad reads up to {VERSION}. "
            "It was saved by a newer probad: upgrade to open it."
        )
    if (corrupt := archive.testzip()) is not None:  # before an array's shape is trusted
        raise damaged(path, f"{corrupt} fails its checksum")
    names = dict.fromkeys(header["arrays"])
    return header, {name: _read_array(archive, f"{name}.npy", path) for name in names}
