import pytest
import torch

from llava_perspective.modeling import onednn

LOWER = torch.ones(9, 9, dtype=torch.bool).tril()


@pytest.mark.parametrize(
    ("options", "replaced"),
    [
        ({}, True),
        ({"scale": 0.9, "attn_mask": None, "dropout_p": 0.0, "is_causal": False}, True),
        ({"attn_mask": LOWER}, False),
        ({"is_causal": True}, False),
    ],
)
def test_quick_attention_gives_torchs_own(monkeypatch, options, replaced):
    monkeypatch.setattr(onednn, "eager_attention_is_faster", lambda *_: True)
    inputs = torch.randn(3, 2, 5, 9, 8, generator=torch.Generator().manual_seed(0))
    attend = torch.nn.functional.scaled_dot_product_attention
    with torch.profiler.profile() as profile, onednn.QuickAttention():
        quick = attend(*inputs, **options)
    assert torch.allclose(quick, attend(*inputs, **options), atol=1e-5)
    assert any("scaled_dot" in event.name for event in profile.events()) != replaced
