"""A recipe: which tokens to teach, on how many images, and which labels to trust."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from llava_perspective.errors import UserError, unknown
from llava_perspective.files import bundled, read_yaml, yaml_keys
from llava_perspective.formats.dataset import PAPER_SCHEDULE, Preset
from llava_perspective.tokens import SCHEMES, get_scheme
from llava_perspective.tokens.scene3d import SCENE3D

Count = Annotated[int, Meta(ge=0)] | Literal["all"]
Positive = Annotated[int, Meta(ge=1)] | Literal["all"]
Weight = Annotated[int, Meta(ge=0, le=1000)]
Share = Annotated[float, Meta(ge=0, le=1)]

LISTED_THINGS = 4


class Counts(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each is the most that is made."""

    atomic: Positive = 18_000
    cot: Count = 200
    direct: Count = 200
    questions_per_image: Positive = 3
    objects_per_image: Positive = LISTED_THINGS  # in an atomic rotation target


class Filters(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    one_person: bool = False  # the embodiment schemes ask this in any case
    unique_names: bool = True
    clear_of_centre: bool = True
    max_turn: Annotated[float, Meta(ge=0, le=90)] = 54
    min_size: Share = 0.02
    min_azimuth_confidence: Share = 0.5
    min_keypoint_score: Share = 0.3


class QuestionMix(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How often each kind of question is asked, relative to the others."""

    side: Weight = 3
    front: Weight = 3
    distance: Weight = 1
    sight: Weight = 1


PAPER_FILTERS = Filters(
    one_person=True,
    unique_names=False,
    clear_of_centre=False,
    max_turn=90,
    min_size=0,
    min_azimuth_confidence=0,
    min_keypoint_score=0,
)


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    extends: str | None = None  # None once it is resolved
    description: str = ""
    scheme: str = ""  # a name in tokens.SCHEMES
    preset: Preset = "default"
    counts: Counts = Counts()
    schedule: Annotated[tuple[Share, ...], Meta(min_length=1)] = PAPER_SCHEDULE
    mirror: bool = False
    balance: bool = True
    filters: Filters = Filters()
    questions: QuestionMix | msgspec.UnsetType = msgspec.UNSET  # only for the scene3d schemes

    @property
    def is_spatial(self) -> bool:
        """Whether it reasons in three dimensions, and not by the paper's rule."""
        return is_spatial(self.scheme)


def is_spatial(scheme: str) -> bool:
    return get_scheme(scheme).opener == SCENE3D.opener


def at_most(count: int | str) -> int:
    """A count as a number to compare with."""
    return count if isinstance(count, int) else sys.maxsize


def builtin_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(bundled("data_recipes").glob("*.yaml"))}


def recipe_path(name_or_path: str | Path, beside: Path = Path()) -> Path:
    """The file of a built-in recipe, or else the given file."""
    builtin, path = builtin_recipes(), beside / name_or_path
    if str(name_or_path) in builtin:
        return builtin[str(name_or_path)]
    if path.is_file():
        return path
    if path.suffix:
        raise UserError(f"The recipe file {path} does not exist.")
    raise unknown("recipe", str(name_or_path), builtin)


def load_recipe(
    name_or_path: str | Path, *, preset: Preset | None = None, mirror: bool = False
) -> Recipe:
    """A recipe with all its keys filled in. `preset` and `mirror` override the file's."""
    path = recipe_path(name_or_path)
    recipe = msgspec.convert(_keys(path, ()), Recipe, strict=False)
    if not recipe.scheme:
        raise UserError(f"{path} needs `scheme`, or `extends` and the name of another recipe.")
    if recipe.scheme not in SCHEMES:
        raise UserError(f"{path}: {unknown('scheme', recipe.scheme, SCHEMES)}")
    if recipe.questions and not recipe.is_spatial:
        raise UserError(
            f"{path}: the scheme {recipe.scheme} asks only left or right. "
            "Remove `questions`, or use the scheme scene3d."
        )
    recipe = msgspec.structs.replace(
        recipe, preset=preset or recipe.preset, mirror=mirror or recipe.mirror
    )
    if recipe.preset == "paper":
        return msgspec.structs.replace(recipe, filters=PAPER_FILTERS, balance=False)
    return recipe


def _keys(path: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    """A file's keys, laid over those of the recipe that it extends."""
    if path.resolve() in extended_by:
        raise UserError(f"{path} extends itself. Point `extends` at another recipe.")
    parent = read_yaml(path, Recipe).extends
    own = yaml_keys(path, Recipe) | {"extends": None}
    if parent is None:
        return own
    try:
        parent_path = recipe_path(parent, path.parent)
    except UserError as error:
        raise UserError(f"{path}, `extends`: {error}") from None
    keys = _keys(parent_path, (*extended_by, path.resolve()))
    for key, value in own.items():
        keys[key] = keys.get(key, {}) | value if isinstance(value, dict) else value
    return keys
