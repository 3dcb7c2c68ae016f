from unittest import mock

import pytest
import torch

from llava_perspective.hosts import load_host
from llava_perspective.images import load_image
from llava_perspective.modeling.feature_store import STORE_VARIABLE
from llava_perspective.modeling.features import encode_all
from tests.tiny import HOSTS


@pytest.mark.parametrize("family", HOSTS)
def test_features_are_kept_for_the_same_tower_alone(family, tiny, tiny_data, tmp_path, monkeypatch):
    host, again, other = (load_host(tiny(family, seed)) for seed in (0, 0, 1))
    images = [host.prepare(load_image(path)) for path in sorted(tiny_data.rglob("*.png"))]
    expected, others = encode_all(host, images), encode_all(other, images)
    assert not torch.equal(expected[0], others[0])

    monkeypatch.setenv(STORE_VARIABLE, str(tmp_path))
    torch.testing.assert_close(encode_all(host, images), expected, rtol=0, atol=0)
    next(tmp_path.rglob("*.safetensors")).write_bytes(b"cut short")
    with mock.patch.object(again, "encode", wraps=again.encode) as encode:
        torch.testing.assert_close(encode_all(again, images), expected, rtol=0, atol=0)
    assert encode.call_count == 2  # to recognise the tower, and for the damaged file
    torch.testing.assert_close(encode_all(other, images), others, rtol=0, atol=0)
