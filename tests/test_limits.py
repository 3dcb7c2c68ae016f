"""Input past a limit is refused by a process that has too little memory to take it in."""

import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.training import run

CAP_KIB = 1 << 20


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def png_header(path, side):
    """It claims a size, and holds no pixels."""
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT", b"IEND")
    packed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(packed))


def npy_header(path, side):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({side}, {side})}}".ljust(117)
    path.write_bytes(b"\x93NUMPY\x01\x00v\x00" + header.encode() + b"\n")
    with path.open("ab") as file:
        file.truncate(128 + 4 * side * side)


def aliases(path):
    """Nine levels of ten references each: a billion values, if anything spells them out."""
    levels = (f"&a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(9))
    path.write_text(f"preset: [&a0 x, {', '.join(levels)}]")


COCO, BUILD = "instances_a.json", "data build rotation --coco . --split a --out out"
RECIPE = "data build r.yaml --coco . --split a --out out"
SCORE = "score g.jsonl g.jsonl"
WARP = (
    "warp --image i.png --depth d.npy --intrinsics 8,8,4,4 --source-pose p.txt --target-pose p.txt "
    "--out out"
)


@pytest.mark.parametrize(
    ("name", "write", "command", "complaint"),
    [
        (COCO, lambda p: sparse(p, 5 << 30), BUILD, "limit of 4,096 MiB"),
        (COCO, lambda p: p.write_text('{"info":' + "[" * 10**6), BUILD, "nested too deeply"),
        ("g.jsonl", lambda p: sparse(p, 5 << 30), SCORE, "larger than the limit"),
        ("g.jsonl", lambda p: p.write_text('{"a":' + "[" * 10**6), SCORE, "nested too deeply"),
        ("r.yaml", lambda p: sparse(p, 2 << 30), RECIPE, "limit of 1 MiB"),
        ("r.yaml", lambda p: p.write_text("[" * 10**6), RECIPE, "nested too deeply"),
        ("r.yaml", aliases, RECIPE, "Expected `str`, got `array`"),
        ("i.png", lambda p: png_header(p, 30_000), WARP, "over 89,000,000 pixels"),
        ("d.npy", lambda p: npy_header(p, 30_000), WARP, "at most 89,000,000"),
    ],
)
def test_too_much_is_refused_under_a_memory_cap(name, write, command, complaint, tmp_path):
    Image.new("RGB", (32, 32)).save(tmp_path / "i.png")
    np.save(tmp_path / "d.npy", np.ones((32, 32)))
    np.savetxt(tmp_path / "p.txt", np.eye(4))
    write(tmp_path / name)
    capped = f'ulimit -d {CAP_KIB} && exec "$0" -m llava_perspective {command}'
    failed = run("bash", "-c", capped, sys.executable, succeeds=False, cwd=tmp_path)
    assert failed.returncode == 2
    assert complaint in failed.stderr
    assert not (tmp_path / "out").exists()
