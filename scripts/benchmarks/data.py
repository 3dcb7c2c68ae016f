"""Reading and selecting from annotations of COCO train2017's size, against loading by pycocotools.

Ours is all that `data build embodiment_coco` does with annotations, up to a full set of scenes and
questions. Neither side opens an image, and neither is charged for its imports.
"""

import json
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import in_subprocess, measured, side_by_side

from llava_perspective.data.coco_writer import KEYPOINT_NAMES

IMAGES, ANNOTATIONS = 118_000, 860_000
# Shares as in train2017: of images with one person and with several, and of boxes that are people.
ONE_PERSON, SEVERAL_PEOPLE, PEOPLE = 0.21, 0.33, 0.305
SPLIT = "train2017"


def run(repeats: int = 3) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        in_subprocess(generate, folder)
        megabytes = sum(path.stat().st_size for path in folder.glob("*/*.json")) / 1e6
        result = side_by_side(partial(_ours, folder), partial(_peer, folder), repeats)
    return {"peer": "pycocotools", "files_mb": round(megabytes), **result}


def _ours(folder: Path) -> dict[str, float]:
    from llava_perspective.data.coco import read_coco
    from llava_perspective.data.recipe import load_recipe
    from llava_perspective.data.selection import require_fit, select_questions, select_scenes

    with measured() as figures:
        recipe, coco = load_recipe("embodiment_coco"), read_coco(folder, SPLIT)
        require_fit(coco, recipe)
        scenes = select_scenes(coco, recipe, 0, Counter(), admit=list)
        questions = select_questions(scenes, recipe, 0, Counter())
    return figures | {"scenes": len(scenes), "questions": len(questions["cot"])}


def _peer(folder: Path) -> dict[str, float]:
    from pycocotools.coco import COCO

    with measured() as figures:
        loaded = [COCO(str(path)) for path in sorted(folder.glob("*/*.json"))]
    return figures | {"annotations": len(loaded[0].anns)}


def generate(folder: Path) -> None:
    """Both annotation files, with COCO's fields, in no order. Masks and poses come from pools."""
    rng = random.Random(0)
    ids = rng.sample(range(1, 582_000), IMAGES)
    alone, together = round(len(ids) * ONE_PERSON), round(len(ids) * SEVERAL_PEOPLE)
    groups = ids[alone : alone + together]
    people = ids[:alone] + groups * 2
    people += rng.choices(groups, k=round(ANNOTATIONS * PEOPLE) - len(people))
    owners = [(image, 1) for image in people]
    owners += [(rng.choice(ids), rng.randint(2, 80)) for _ in range(ANNOTATIONS - len(people))]
    rng.shuffle(owners)
    masks = [[_mask(rng, points) for _ in range(1000)] for points in (21, 36)]
    poses = [_pose(rng) for _ in range(1000)]

    def annotations(keypoints: bool) -> Iterator[str]:
        for number, (image, category) in enumerate(owners, start=1):
            if category == 1 or not keypoints:
                x, y, size = (
                    number * 7919 % 50_000 / 100,
                    number % 30_000 / 100,
                    20.25 + number % 97,
                )
                pose = poses[number % 1000] if keypoints else ""
                yield (
                    f'{{"segmentation": {masks[category == 1][number % 1000]},{pose}'
                    f'"area": {size * size * 0.6!r},"iscrowd": 0,"image_id": {image},'
                    f'"bbox": [{x},{y},{size},{size}],"category_id": {category},"id": {number}}}'
                )

    images = json.dumps([_image(image) for image in ids])
    person = {"id": 1, "name": "person", "supercategory": "person", "keypoints": KEYPOINT_NAMES}
    others = [{"id": n, "name": f"thing {n}", "supercategory": "indoor"} for n in range(2, 81)]
    (folder / "annotations").mkdir()
    for kind, categories in (("instances", [person, *others]), ("person_keypoints", [person])):
        rows = ",".join(annotations(keypoints=kind == "person_keypoints"))
        (folder / "annotations" / f"{kind}_{SPLIT}.json").write_text(
            f'{{"images": {images},"annotations": [{rows}],"categories": {json.dumps(categories)}}}'
        )


def _image(number: int) -> dict[str, object]:
    name = f"{number:012}.jpg"
    return {
        "license": 3,
        "file_name": name,
        "coco_url": f"http://images.example.org/{SPLIT}/{name}",
        "height": 480,
        "width": 640,
        "date_captured": "2013-11-14 11:18:45",
        "flickr_url": f"http://photos.example.org/8186/8119368305_4e622c8349_{number}_z.jpg",
        "id": number,
    }


def _mask(rng: random.Random, points: int) -> str:
    values = (round(rng.uniform(0, 480), 2) for _ in range(2 * rng.randint(6, 2 * points)))
    return f"[[{','.join(map(str, values))}]]"


def _pose(rng: random.Random) -> str:
    """A person at a random turn. One in five has no keypoints, and the rest lack a few."""
    centre, half_span, labelled = rng.randint(80, 560), rng.randint(-50, 50), rng.random() > 0.2
    values = []
    for index, joint in enumerate(KEYPOINT_NAMES):
        x, y = centre + half_span * (1 if index % 2 else -1), 40 + 40 * ((index + 1) // 2)
        shown = labelled and ("shoulder" in joint or "hip" in joint or rng.random() > 0.3)
        values += [x, y, 2] if shown else [0, 0, 0]
    count = sum(map(bool, values[2::3]))
    return f'"num_keypoints": {count},"keypoints": [{",".join(map(str, values))}],'
