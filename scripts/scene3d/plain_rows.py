"""`llava-perspective`, with new rows that start at random and learn each on its own."""

from unittest import mock

import torch

from llava_perspective.cli import main
from llava_perspective.modeling import rows
from llava_perspective.tokens.symbols import Kind


def unrelated(kind: Kind) -> torch.Tensor:
    return torch.cat([torch.ones(kind.count, 1), torch.eye(kind.count)], 1)


if __name__ == "__main__":
    with mock.patch.object(rows, "waves", unrelated):
        main()
