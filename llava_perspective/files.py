"""Reading typed files, and writing outputs that appear whole or not at all."""

import codecs
import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from llava_perspective.errors import UserError, unknown

T = TypeVar("T")

MAX_FILE_BYTES = 4 << 30
MAX_YAML_BYTES = 1 << 20
PARTIAL = ".partial-"  # how the name of an unfinished output starts


def bundled(name: str) -> Path:
    """A folder that ships with the package: `data_recipes`, `eval`, `patches` or `scripts`."""
    package = Path(__file__).parent
    # A wheel holds these folders inside the package, and a checkout beside it.
    return package / name if (package / name).is_dir() else package.parent / name


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """A file's content, less any UTF-8 byte-order mark."""
    try:
        if path.stat().st_size > limit:
            raise UserError(f"{path} is larger than the limit of {limit >> 20:,} MiB.")
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    with located(path):
        return read_bytes(path, limit).decode()


@contextmanager
def located(place: object, content: bytes = b"") -> Iterator[None]:
    """Report a failure to decode as the user's error, at `place`, quoting its `content` there."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise UserError(f"{place} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    except msgspec.DecodeError as error:
        said = str(error)
        if content and (found := re.search(r"\(byte (\d+)\)$", said)):
            at = int(found[1])
            if b"\n" in content:
                place = f"{place}, line {content.count(10, 0, at) + 1}"
            said += f", at {content[at : at + 20].decode(errors='replace')!r}"
        raise UserError(f"{place}: {said}") from None
    except RecursionError:
        raise UserError(f"{place} is nested too deeply.") from None


def read_json(path: Path, kind: type[T]) -> T:
    content = read_bytes(path)
    if not content or content.isspace():
        raise UserError(f"{path} is empty.")
    with located(path, content):
        return msgspec.json.decode(content, type=kind, strict=False)


def read_jsonl(path: Path, kind: type[T]) -> list[T]:
    """One record per line. Blank lines are passed over."""
    decoder = msgspec.json.Decoder(kind, strict=False)
    records = []
    for number, line in enumerate(read_bytes(path).splitlines(), start=1):
        if line.strip():
            with located(f"{path}, line {number}", line):
                records.append(decoder.decode(line))
    return records


def read_yaml(path: Path, kind: type[T]) -> T:
    """A YAML file as a record. An unknown key is refused, with the nearest known one."""
    with located(path):
        try:
            return msgspec.convert(yaml_keys(path, kind), kind, strict=False)
        except msgspec.ValidationError as error:
            if found := re.search(r"unknown field `(.*?)`(?: - at `\$(.*)`)?", str(error)):
                keys = _keys_at(msgspec.inspect.type_info(kind), found[2] or "")
                raise UserError(f"{path}: {unknown('key', found[1], keys)}") from None
            raise


def yaml_keys(path: Path, kind: type) -> Any:
    """What a YAML file for a record of this kind holds, with no defaults filled in."""
    with located(path):
        try:
            # PyYAML's faster loader crashes on deep nesting, where this one raises an error.
            content = yaml.safe_load(read_text(path, MAX_YAML_BYTES))
        except yaml.YAMLError as error:
            raise UserError(f"{path}: {error}") from None
        return _in_own_case({} if content is None else content, msgspec.inspect.type_info(kind))


def _in_own_case(value: Any, node: Any) -> Any:
    """`value`, with the keys and keywords of a msgspec type in lower case."""
    if isinstance(node, msgspec.inspect.UnionType):
        return reduce(_in_own_case, node.types, value)
    if isinstance(node, msgspec.inspect.LiteralType) and isinstance(value, str):
        return value.lower() if value.lower() in node.values else value
    if isinstance(node, msgspec.inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in node.fields}
        # A key that is there in both cases is left as typed, and so is refused.
        unused = fields.keys() - value.keys()
        keys = (str(key).lower() if str(key).lower() in unused else key for key in value)
        pairs = zip(keys, value.values(), strict=True)
        return {key: _in_own_case(each, fields.get(key)) for key, each in pairs}
    return value


def _keys_at(node: Any, place: str) -> list[str]:
    """The field names of the record at `place` (such as `.counts`) within a msgspec type."""
    if not isinstance(node, msgspec.inspect.StructType):
        inner = [getattr(node, name, None) for name in ("item_type", "value_type")]
        options = [*getattr(node, "types", ()), *filter(None, inner)]
        return [key for option in options for key in _keys_at(option, place)]
    fields = {field.encode_name: field.type for field in node.fields}
    step = re.search(r"\.(\w+)(.*)", place)
    return _keys_at(fields.get(step[1]), step[2]) if step else list(fields)


def digest(content: object) -> str:
    """A short name for whatever JSON can hold."""
    return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:16]


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A scratch path beside `path`, which takes its place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with staged(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, content: object) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")


def write_jsonl(path: Path, records: Iterable[object]) -> None:
    write_bytes(path, msgspec.json.Encoder().encode_lines(records))


def require_vacant(path: Path, overwrite: bool = False) -> None:
    """Refuse an output path that already holds something, unless asked to overwrite it."""
    if not overwrite and path.exists() and (path.is_file() or any(path.iterdir())):
        raise UserError(f"{path} already exists. Choose another place, or pass --overwrite.")


@contextmanager
def output_folder(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """An empty scratch folder, whose content moves to `path` if the block succeeds.

    Overwriting replaces only the entries that the block wrote; other files in `path` stay.
    """
    if path.is_file():
        raise UserError(f"{path} is a file, and the output is a folder. Choose another place.")
    require_vacant(path, overwrite)
    if not path.exists():
        with staged(path) as scratch:
            scratch.mkdir()
            yield scratch
        return
    scratch = path / f"{PARTIAL}{uuid.uuid4().hex[:8]}"
    scratch.mkdir()
    try:
        yield scratch
        for entry in list(scratch.iterdir()):
            if (path / entry.name).is_dir():
                (path / entry.name).rename(scratch / f".replaced-{entry.name}")
            entry.replace(path / entry.name)
    finally:
        shutil.rmtree(scratch)
