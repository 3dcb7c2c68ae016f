import json

import pytest
from PIL import Image

from llava_perspective.geometry import opposite
from llava_perspective.tokens.rotation import ROTATION, Placement, azimuth_bin

ANGLES = (0, 30, 330, 150, 180, 210) * 2


@pytest.fixture
def make_run(tmp_path):
    """An evaluation folder of twelve questions, of which those in `wrong` are answered wrongly."""
    Image.new("RGB", (60, 40), "grey").save(tmp_path / "picture.png")

    def make(folder, model, prompt="direct", wrong=(), seen=None, text="", benchmark="toy"):
        gold, answers = [], []
        for index, angle in enumerate(ANGLES):
            side = "left" if index < 6 else "right"
            row = {"question_id": index, "image": "picture.png", "answer": side, "angle": angle}
            gold.append(row | {"reference": "person", "object": f"cube{text}", "group": text})
            said = opposite(side) if index in wrong else side
            if prompt == "cot":
                cube_x = 20 if (side == "left") == (not 90 < angle < 270) else 300
                person = Placement("person", (168, 168), azimuth_bin(angle))
                tokens = ROTATION.write((person, Placement("shape", (cube_x, 200))))
                said = f"{text}{tokens} Therefore, {said}."
            answers.append({"question_id": index, "text": said})
        run = tmp_path / folder
        run.mkdir(parents=True)
        for name, rows in (("gold.jsonl", gold), ("answers.jsonl", answers)):
            (run / name).write_text("\n".join(map(json.dumps, rows)))
        info = {"model": model, "benchmark": benchmark, "prompt": prompt, "images": str(tmp_path)}
        (run / "run.json").write_text(json.dumps(info | {"format_version": 1}))
        if seen is not None:
            leaks = {"seen_in_training": len(seen), "seen_ids": seen}
            (run / "score.json").write_text(json.dumps(leaks))
        return run

    return make


@pytest.fixture
def three_runs(make_run):
    return [
        make_run("base", "org/base", wrong=(3, 4, 5, 9, 10, 11)),
        make_run("cot", "/runs/tuned", "cot", wrong=(0,), seen=[11]),
        make_run("direct", "/runs/tuned", seen=[11]),
    ]
