"""Finding a raw corpus's files, after a download if need be."""

import os
import zlib
from functools import partial
from pathlib import Path
from tarfile import TarError
from zipfile import BadZipFile

from tdsv.corpora.preparation import is_prepared, prepare_once
from tdsv.errors import TdsvError

AUDIO_SUFFIXES = {".wav", ".flac", ".sph", ".ogg", ".mp3"}


def files_under(folder: Path) -> list[Path]:
    """At any depth, sorted. Hidden files, such as those that macOS adds to archives, are no part of a corpus."""
    if not folder.is_dir():
        raise TdsvError(f"{folder}: no such directory; give the corpus's top folder as --corpus-dir")
    walk = os.walk(folder, followlinks=True)
    return sorted((Path(parent, name) for parent, _, names in walk for name in names if name[0] != "."), key=str)


def audio_among(files: list[Path]) -> list[Path]:
    return [path for path in files if path.suffix.lower() in AUDIO_SUFFIXES]


def named(name: str, files: list[Path], folder: Path) -> Path:
    for path in files:
        if path.as_posix().endswith(f"/{name}"):
            return path
    raise TdsvError(f"{folder}: holds no {name}; give the corpus's top folder as --corpus-dir")


def downloaded(url: str, sha256: str | None, cache: Path) -> Path:
    """The folder in `cache` that holds the contents of a .zip or .tar.gz file. It is fetched once."""
    arguments = {"url": url, "sha256": sha256}
    earlier = (folder for folder in sorted(cache.glob("*/")) if is_prepared(folder, arguments, ["corpus"]))
    folder = next(earlier, cache / f"{zlib.crc32(url.encode()):08x}")
    prepare_once(folder, arguments, ["corpus"], lambda: partial(_fetch, url, sha256))
    return folder / "corpus"


def _fetch(url: str, sha256: str | None, folder: Path) -> None:
    import pooch

    print(f"downloading {url} into {folder.parent}", flush=True)
    pooch.get_logger().setLevel("WARNING")
    unpack = pooch.Untar if url.endswith(".tar.gz") else pooch.Unzip
    try:
        pooch.retrieve(url, sha256, ".archive", folder / "corpus", unpack(extract_dir="."), progressbar=True)
    except (OSError, ValueError, BadZipFile, TarError) as error:
        raise TdsvError(f"cannot download {url}: {error}; try again, or fetch it and give --corpus-dir") from None
    (folder / "corpus/.archive").unlink()
