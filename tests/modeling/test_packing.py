import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from llava_perspective.modeling.features import FeatureCache
from llava_perspective.modeling.packing import Strand, pack

IMAGE_TOKENS = [2, 3, 1]


@st.composite
def strands(draw):
    image = draw(st.none() | st.integers(0, 2))
    slots = [] if image is None else [-1 - n for n in range(IMAGE_TOKENS[image])]
    words = st.lists(st.integers(1, 2), max_size=4)
    ids = np.array([*draw(words)[:1], *slots, *draw(words), 1])
    return Strand(ids, np.arange(len(ids))[None], image)


@given(st.lists(strands(), min_size=1, max_size=8), st.booleans(), st.sampled_from([None, 1, 512]))
def test_each_token_sees_just_what_it_would_see_alone(batch, share, width):
    packed = pack(batch, IMAGE_TOKENS, share=share, width=width)
    length, mask = packed.ids.shape[1], packed.mask(torch.device("cpu"))
    if packed.plain:
        mask = torch.ones(len(mask), 1, length, length).tril().bool()
    for strand, path in zip(batch, packed.paths, strict=True):
        shift = sum(IMAGE_TOKENS[: strand.image or 0])
        assert packed.ids.flatten()[path].tolist() == [i - shift * (i < 0) for i in strand.ids]
        assert packed.positions.flatten()[path].tolist() == list(range(len(path)))
        for count, place in enumerate(path, start=1):
            seen = mask[place // length, 0, place % length].nonzero()[:, 0]
            assert seen.tolist() == (path[:count] % length).tolist()


def test_the_cache_keeps_only_recurring_images_and_stays_within_its_bound(tmp_path):
    features = {name: torch.randn(4, 8).bfloat16() for name in "abcd"}
    cache = FeatureCache(tmp_path, limit_bytes=140, recurring={"b", "c", "d"})
    for name, tensor in features.items():
        cache.put(name, tensor)
    assert [name for name in features if name in cache] == ["b", "c"]
    assert torch.equal(cache.get("c", torch.device("cpu")), features["c"])
    assert not list(tmp_path.iterdir())


def test_a_running_worker_learns_what_is_cached(tmp_path):
    cache = FeatureCache(tmp_path, limit_bytes=1000, recurring={"a", "b"})
    loader = torch.utils.data.DataLoader(
        ["a"] * 4,
        batch_size=None,
        collate_fn=cache.__contains__,
        num_workers=1,
        prefetch_factor=1,
        multiprocessing_context="fork",
    )
    answers = iter(loader)
    assert not next(answers)
    cache.put("a", torch.zeros(2))
    assert list(answers)[1:] == [True, True]
