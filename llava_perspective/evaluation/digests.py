"""Short names for content, by which a run knows that its inputs have not changed."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from llava_perspective.files import digest

MODEL_SUFFIXES = (".safetensors", ".bin", ".json", ".model", ".jinja")
# Reading 26 GB of weights would take minutes, so larger files go by their size and date.
MAX_HASHED_BYTES = 128 << 20


def file_digest(path: Path) -> str:
    status = path.stat()
    if status.st_size > MAX_HASHED_BYTES:
        return digest([status.st_size, status.st_mtime_ns])
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def files_digest(paths: Iterable[Path]) -> str:
    return digest([file_digest(path) for path in dict.fromkeys(paths)])


def model_digest(model: str | Path) -> str:
    """Of a folder's weights and settings. For a hub model, the commit that is in the cache."""
    if Path(model).is_dir():
        files = (path for path in Path(model).iterdir() if path.suffix in MODEL_SUFFIXES)
        return files_digest(sorted(path for path in files if path.is_file()))
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(str(model), "config.json")
    except ValueError:  # not a hub name, which loading the model will say
        return ""
    return Path(config).parent.name if isinstance(config, str) else ""
