"""What every entry point does alike: logs on stderr, and a user's mistake as one message."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from llava_perspective.errors import UserError

# Faults of the machine, by their text: safetensors and torch raise types of their own for them.
DISK_FULL = "The disk is full. Make room, and run the same command again."
MACHINE_FAULTS = {
    "No space left on device": DISK_FULL,
    "Disk quota exceeded": DISK_FULL,
    "[enforce fail at inline_container": DISK_FULL,
    "basic_ios::clear: iostream error": DISK_FULL,
    "CUDA out of memory": "The GPU is out of memory. Use a smaller batch, or a 4-bit base model.",
}


@contextmanager
def entry_point() -> Iterator[None]:
    logger = logging.getLogger("llava_perspective")
    handler = logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logging.getLogger("DeepSpeed").addFilter(_off_stdout)
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # PEFT imports it, needed or not
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        yield
    except Exception as error:
        fault = next((said for sign, said in MACHINE_FAULTS.items() if sign in str(error)), None)
        if not (fault or isinstance(error, UserError | OSError)):
            raise
        print(f"error: {fault or error}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise SystemExit(130) from None
    finally:
        logger.removeHandler(handler)


def _off_stdout(record: logging.LogRecord) -> bool:
    """DeepSpeed logs to stdout, and warns that it found no GPU whenever it is merely imported."""
    if record.funcName != "get_accelerator":
        print(record.getMessage(), file=sys.stderr)
    return False
