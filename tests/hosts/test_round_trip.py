"""For each family: add tokens, memorise, save, reload in a new process, and export."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from llava_perspective.hosts import load_host
from llava_perspective.modeling.decoding import Prompt
from llava_perspective.modeling.rows import matrices
from llava_perspective.workflows.export import export
from tests.logits import next_logits
from tests.tiny import FAMILIES, make_data, make_items
from tests.training import fit, run

pytestmark = pytest.mark.xdist_group("round-trip")
ITEMS = [item for item in make_items() if item.image]
CASES = {family: (family, {}) for family in FAMILIES}
CASES["upstream-squashed"] = "upstream", {"image_aspect_ratio": "squash"}


@pytest.fixture(scope="module")
def trips(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("trips")
    data = make_data(root / "data", ITEMS, schedule=(1 / 3,))
    prompts = [
        Prompt(data / "images" / i.image, i.conversations[0].value.split("\n")[1]) for i in ITEMS
    ]
    trips = {}
    for case, (family, options) in CASES.items():
        learner = fit(family, tiny(family), data, root / "run", steps=90, batch=9, **options).eval()
        with torch.no_grad():
            for matrix, rows in zip(matrices(learner.host.model), learner.rows(), strict=True):
                matrix[learner.rows.ids] = rows
        checkpoint = (root / "run").rename(root / f"moved {len(trips)} é")  # no "llava", no "lora"
        trips[case] = SimpleNamespace(
            learner=learner,
            logits=next_logits(learner.host, prompts),
            checkpoint=str(checkpoint),
            export=str(export(checkpoint, root / f"merged{len(trips)}")),
        )
    asked = [(str(prompt.image), prompt.text) for prompt in prompts]
    folders = [[getattr(t, kind) for t in trips.values()] for kind in ("export", "checkpoint")]
    (root / "job.json").write_text(json.dumps([asked, *folders]))
    run(sys.executable, Path(__file__).with_name("elsewhere.py"), root / "job.json")
    return trips, json.loads((root / "job.json").read_text()), prompts


@pytest.mark.parametrize("kind", ["checkpoint", "export"])
@pytest.mark.parametrize("case", CASES)
def test_a_new_process_gives_the_same_logits_and_the_memorised_answers(trips, case, kind):
    trip = trips[0][case]
    logits, answers = trips[1][getattr(trip, kind)]
    assert answers == [item.conversations[1].value for item in ITEMS]
    # Upstream's own loader rounds the weights to float16.
    tolerance = 0.05 if kind == "export" and case.startswith("upstream") else 1e-3
    width = len(logits[0])
    torch.testing.assert_close(torch.tensor(logits), trip.logits[:, :width], atol=tolerance, rtol=0)


@pytest.mark.parametrize("case", CASES)
def test_we_open_an_export_as_we_open_its_checkpoint(trips, case):
    trip = trips[0][case]
    host = load_host(trip.export)
    assert host.geometry == trip.learner.host.geometry
    torch.testing.assert_close(next_logits(host, trips[2]), trip.logits, atol=1e-3, rtol=0)
    assert "pipeline_tag" in Path(trip.export, "README.md").read_text()


@pytest.mark.parametrize("family", FAMILIES)
def test_new_rows_and_the_projector_train_but_the_tower_and_old_rows_do_not(trips, tiny, family):
    from llava_perspective import add_tokens

    trip, base = trips[0][family], load_host(tiny(family))
    old, new = len(base.tokenizer), add_tokens(base.model, base.tokenizer, "rotation")
    projector = set(base.projector.parameters())
    for trained in (trip.learner.host, load_host(trip.checkpoint)):
        for before, after in zip(base.tower.parameters(), trained.tower.parameters(), strict=True):
            assert before in projector or torch.equal(before, after)
        for before, after in zip(matrices(base.model), matrices(trained.model), strict=True):
            assert torch.equal(before[:old], after[:old])
            assert not torch.equal(before[new[0]], after[new[0]])
    for before, after in zip(
        base.projector.parameters(), trained.projector.parameters(), strict=True
    ):
        assert not torch.equal(before, after)
    assert len(matrices(trained.model)) == (1 if family == "llava_onevision" else 2)  # still tied
    kinds = {path.suffix for path in Path(trip.checkpoint).rglob("*")}
    assert kinds <= {".json", ".safetensors", ".jinja", ".model"}
