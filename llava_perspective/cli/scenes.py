from pathlib import Path


def scenes(
    *,
    count: int,
    out: Path,
    seed: int = 0,
    preset: str = "demo",
    size: int | None = None,
    overwrite: bool = False,
) -> None:
    """Render scenes of a figure among objects, as a COCO folder with exact labels and answers.

    Parameters
    ----------
    count
        How many scenes. They are balanced over facing and answer in blocks of 4, or of 48 for
        `varied`, `lifelike` and `held_out`.
    out
        The folder to write: train/, annotations/ and gold.jsonl.
    seed
        Different seeds share no scene, so use one to train and another to test.
    preset
        `demo`: a cube and a sphere beside a person who faces toward or away.
        `circle`: any azimuth, with up to four objects all around.
        `varied`: people, seats, animals and vehicles in many styles, with four kinds of question.
        `lifelike`: the same, also with true anatomy and in wider views. Needs anny.
        `held_out`: as `varied`, in styles that neither of those shows.
    size
        The longer side in pixels. The default is 256 for `demo`, 512 for `lifelike` and 384 for
        the others.
    overwrite
        Replace the scenes that are in the folder.
    """
    from llava_perspective.workflows.scenes import render_scenes

    render_scenes(count, seed, out, preset=preset, size=size, overwrite=overwrite)
    print(f"Wrote {count:,} scenes to {out}, and their questions to {out / 'gold.jsonl'}.")
