from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import cross_entropy

from llava_perspective.modeling.soft_targets import SoftTargets

# Ten words come first, then the 336 columns and the 336 rows.
TOKENIZER = SimpleNamespace(convert_tokens_to_ids=lambda tokens: list(range(10, 10 + len(tokens))))


def test_a_narrow_spread_is_the_plain_loss():
    logits = torch.randn(4, 682, generator=torch.Generator().manual_seed(0))
    labels = torch.tensor([3, 10, 345, 681])
    plain = cross_entropy(logits, labels, reduction="sum")
    assert SoftTargets(TOKENIZER, 0.01)(logits, labels, torch.clone) == pytest.approx(plain.item())


@pytest.mark.parametrize(
    ("label", "reached"), [(3, [3]), (345, [343, 344, 345]), (346, [346, 347, 348])]
)
def test_a_coordinate_shares_its_label_with_neighbours_on_its_own_axis_alone(label, reached):
    logits = torch.zeros(1, 682, requires_grad=True)
    SoftTargets(TOKENIZER, 1)(logits, torch.tensor([label]), torch.clone).backward()
    target = 1 / 682 - logits.grad[0]
    assert (target > 0.02).nonzero().flatten().tolist() == reached
    assert target.sum() == pytest.approx(1, abs=1e-4)
