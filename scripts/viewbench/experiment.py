"""Every warping method on real weights and real frames, at a size that a CPU can run.

    python scripts/viewbench/experiment.py SEQUENCE --photographs DIR --out DIR

A small model cannot tell on which side a marker is, even in the true target view. So it is first
grounded and tuned on markers drawn on other photographs, which are never warped. The same command
resumes.
"""

import logging
from pathlib import Path

import numpy as np
from cyclopts import run
from PIL import Image, ImageOps

from llava_perspective.cli.console import entry_point
from llava_perspective.data.coco_writer import Record, write_annotations
from llava_perspective.errors import UserError
from llava_perspective.evaluation.runs import load_run
from llava_perspective.evaluation.scoring import compare
from llava_perspective.evaluation.statistics import tally
from llava_perspective.evaluation.verdicts import Verdict
from llava_perspective.files import output_folder, write_json
from llava_perspective.formats.checkpoint import Precision
from llava_perspective.formats.dataset import IMAGE_SLOT, ITEMS_FILE, Item, Turn
from llava_perspective.formats.questions import GOLD_FILE, SIDES, GoldRow, read_gold, write_gold
from llava_perspective.hosts import load_host
from llava_perspective.images import load_image
from llava_perspective.modeling.grounding.fitting import GroundConfig
from llava_perspective.prompts import instructed
from llava_perspective.warping.methods import METHODS, Method
from llava_perspective.warping.reading import read_depth
from llava_perspective.warping.sequences import IMAGE_SUFFIXES, files_by_name
from llava_perspective.warping.viewbench.markers import NAMES, RADIUS, Task, marked, question
from llava_perspective.warping.viewbench.pairs import TARGET_GAP
from llava_perspective.warping.viewbench.questions import balanced
from llava_perspective.workflows import viewbench
from llava_perspective.workflows.evaluate import evaluate
from llava_perspective.workflows.ground import ground
from llava_perspective.workflows.train import train
from llava_perspective.workflows.train_config import DEFAULT_MODEL, TrainConfig

logger = logging.getLogger("llava_perspective.experiment")

SIZE = (640, 480)
HELD_OUT_PHOTOGRAPHS, HELD_OUT_IMAGES = 16, 128
SPLIT = "pictures"
ALSO_ON_NOISY_DEPTH: tuple[Method, ...] = (
    *("adaptive", "nearest", "forward-tokens"),
    *("backward-pixels", "forward-pixels", "oracle"),
)
DEPTH_NOISE, NOISE_PIXELS = 0.05, 32


def main(
    sequence: Path,
    *,
    photographs: Path,
    out: Path,
    model: str = DEFAULT_MODEL,
    image_size: int = 256,
    images: int = 1600,
    steps: int = 200,
    per_bin: int = 24,
    precision: Precision = "bfloat16",
    tune_only: bool = False,
) -> None:
    """Tune a model to read markers, then run every method on ViewBench.

    Parameters
    ----------
    sequence
        A posed RGB-D sequence, for the benchmark.
    photographs
        Pictures of other scenes, to draw markers on.
    images
        How many marked pictures to tune on.
    steps
        For the language model, of 16 items each.
    per_bin
        Questions for each task and overlap bin.
    tune_only
        Stop after the check on held-out photographs, before the benchmark is looked at.
    """
    data, tuned, bench = out / "markers", out / "tuned", out / "bench"
    if not data.exists():
        write_marker_data(photographs, data, images)
    ground(
        model,
        data,
        SPLIT,
        out / "grounded",
        GroundConfig(image_size=image_size, epochs=1, mirror=False),
    )
    train(out / "grounded", data, tuned, TrainConfig(max_steps=steps), images=data / SPLIT)
    host = load_host(tuned, precision=precision)
    held_out = evaluate(tuned, data / GOLD_FILE, data / SPLIT, out / "held-out", host=host)
    print(f"Markers on held-out photographs: {held_out.total}")
    if tune_only:
        return

    if not bench.exists():
        viewbench.build([sequence], bench, per_bin=per_bin, frames=60, seed=0)
    noisy = out / "noisy.jsonl"
    if not noisy.exists():
        write_noisy_depth(bench, out / "noisy-depth")
        viewbench.with_estimates(
            bench / GOLD_FILE, noisy, depth=out / "noisy-depth", depth_scale=None, poses=None
        )
    plan: list[tuple[str, Path, Method]] = [(name, bench / GOLD_FILE, name) for name in METHODS]
    plan += [(f"{name}, noisy depth", noisy, name) for name in ALSO_ON_NOISY_DEPTH]
    runs = {}
    for name, gold, method in plan:
        folder = out / "runs" / name.replace(", noisy depth", "-noisy")
        evaluate(tuned, gold, bench, folder, warp=method, host=host)
        runs[name] = load_run(folder).verdicts
        logger.info("%s: %s", name, percent(runs[name]))

    host = load_host(model, image_size, precision=precision)
    folder = out / "runs" / "untuned"
    evaluate(model, bench / GOLD_FILE, bench, folder, warp="target", host=host, max_new_tokens=8)
    runs["target, untuned model"] = load_run(folder).verdicts
    print_results(runs)


def write_marker_data(photographs: Path, out: Path, count: int) -> None:
    """Boxes and items to train on, and a gold file on photographs that they leave out."""
    paths = list(files_by_name(photographs, IMAGE_SUFFIXES).values())
    if len(paths) < 2 * HELD_OUT_PHOTOGRAPHS:
        raise UserError(f"{photographs} needs at least {2 * HELD_OUT_PHOTOGRAPHS} pictures.")
    rng = np.random.default_rng(0)
    items: list[Item] = []
    gold = []
    categories = [{"id": name, "name": name} for names in NAMES.values() for name in names]
    coco: Record = {"images": [], "annotations": [], "categories": categories}
    with output_folder(out) as folder:
        (folder / SPLIT).mkdir()
        for index in range(HELD_OUT_IMAGES + count):
            is_test, name = index < HELD_OUT_IMAGES, f"{index:05}.jpg"
            pool = paths[:HELD_OUT_PHOTOGRAPHS] if is_test else paths[HELD_OUT_PHOTOGRAPHS:]
            task: Task = "text" if index // 2 % 2 else "shape"
            answer, points = SIDES[index % 2], two_points(rng)
            points = points if answer == "left" else points[::-1]
            picture = ImageOps.fit(load_image(pool[rng.integers(len(pool))]), SIZE)
            if not is_test and rng.random() < 0.6:
                picture = partly_hidden(picture, points, rng)
            scale = 1 if is_test else rng.uniform(0.75, 1.4)
            marked(picture, task, points.tolist(), scale).save(folder / SPLIT / name, quality=95)
            text = question(task, rng.permutation(SIDES).tolist())
            if is_test:
                gold.append(GoldRow(question_id=index, image=name, text=text, answer=answer))
                continue
            coco["images"].append(
                {"id": index, "file_name": name, "width": SIZE[0], "height": SIZE[1]}
            )
            radius = scale * RADIUS
            for marker, (x, y) in zip(NAMES[task], points.tolist(), strict=True):
                box = (x - radius, y - radius, 2 * radius, 2 * radius)
                coco["annotations"].append({"image_id": index, "category_id": marker, "bbox": box})
            # A side is one bit. The markers' columns say far more about where to look.
            columns = "".join(str(int(x * 10 / SIZE[0])) for x, _ in points)
            for asked, reply in ((instructed(text, "direct"), answer), ("Columns?", columns)):
                turns = (Turn("human", f"{IMAGE_SLOT}\n{asked}"), Turn("gpt", reply))
                items.append(Item(id=len(items), image=name, conversations=turns))
        write_annotations(folder, SPLIT, coco)
        write_json(folder / ITEMS_FILE, items)
        write_gold(folder / GOLD_FILE, gold)


def two_points(rng: np.random.Generator) -> np.ndarray:
    """Left first, and mostly close together."""
    gap = min(TARGET_GAP + rng.exponential(90), SIZE[0] - 2 * RADIUS)
    left = rng.uniform(RADIUS, SIZE[0] - RADIUS - gap)
    return np.column_stack([(left, left + gap), rng.uniform(RADIUS, SIZE[1] - RADIUS, 2)])


def partly_hidden(
    picture: Image.Image, points: np.ndarray, rng: np.random.Generator
) -> Image.Image:
    """Black or grey outside a box round the points, as a view with little overlap is."""
    margins = RADIUS + rng.exponential(90, 4)
    box = np.concatenate([points.min(0) - margins[:2], points.max(0) + margins[2:]]).astype(int)
    left, top, right, bottom = box.clip(0, SIZE * 2).tolist()
    hidden = Image.new("RGB", SIZE, str(rng.choice(["black", "grey"])))
    hidden.paste(picture.crop((left, top, right, bottom)), (left, top))
    return hidden


def write_noisy_depth(bench: Path, out: Path) -> None:
    """Each depth map in metres, times smooth Gaussian noise, such as an estimator's errors are."""
    scale = read_gold(bench / GOLD_FILE)[0].get("depth_scale")  # one sequence has one
    rng = np.random.default_rng(0)
    with output_folder(out, overwrite=True) as folder:
        for path in sorted((bench / "depth").iterdir()):
            depth = read_depth(path, scale)
            coarse = rng.standard_normal(np.floor_divide(depth.shape, NOISE_PIXELS), dtype="f4")
            noise = np.asarray(Image.fromarray(coarse).resize(depth.shape[::-1]))
            np.save(folder / f"{path.stem}.npy", depth * (1 + DEPTH_NOISE * noise / noise.std()))


def percent(verdicts: list[Verdict]) -> str:
    counted = tally(verdict.correct for verdict in verdicts)
    if counted.ci95 is None:
        return "-"
    low, high = counted.ci95
    return f"{100 * counted.correct / counted.n:.1f} ({100 * low:.0f}-{100 * high:.0f})"


def print_results(runs: dict[str, list[Verdict]]) -> None:
    kept = {row.key for row in balanced([one.row for one in runs["target"] if one.correct])}
    filtered = {name: [v for v in run if v.row.key in kept] for name, run in runs.items()}
    for title, results in (("All questions", runs), ("Right in the true target view", filtered)):
        print(f"\n{title}: {len(results['target'])}")
        if not results["target"]:
            continue
        for columns in (("order",), ("task", "overlap")):
            groups = dict.fromkeys((c, one.row.get(c)) for c in columns for one in runs["target"])
            print("\n| method | all |", " | ".join(value for _, value in groups), "|")
            for name, verdicts in results.items():
                parts = ([v for v in verdicts if v.row.get(c) == value] for c, value in groups)
                print(f"| {name} |", " | ".join(map(percent, (verdicts, *parts))), "|")
        for ending in ("", ", noisy depth"):
            pixels = results[f"backward-pixels{ending}"]
            for name in (f"adaptive{ending}", f"nearest{ending}"):
                test = compare(results[name], pixels)
                lead = f"+{test.only_first} -{test.only_second}"
                print(f"{name} against pixels: {lead}, p = {test.p:.3f}")


if __name__ == "__main__":
    with entry_point():
        run(main)
