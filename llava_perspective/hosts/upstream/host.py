"""Upstream's models behind the Host interface, with its own templates and label masking."""

import contextlib
import io
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers
from PIL.Image import Image
from torch import Tensor

from llava_perspective.errors import UserError, unknown
from llava_perspective.files import write_json
from llava_perspective.formats.checkpoint import Fit, ImageGeometry
from llava_perspective.formats.dataset import IMAGE_SLOT, Turn
from llava_perspective.hosts.towers import encode_tiles, square_layout
from llava_perspective.hosts.upstream.compat import import_upstream, load_tokenizer, mend_generate
from llava_perspective.modeling.host import SLOT, Host, Layout, Pixels, Size, Text, padded

IMAGE_ID = -200  # upstream's mark for the image's place
TOWER_FOLDER = "vision_tower"


class Upstream(Host):
    family = "upstream"

    def __init__(self, model: Any, tokenizer: Any, fit: Fit | None, template: str | None) -> None:
        self.model, self.tokenizer = model, tokenizer
        self.decoder = model.get_model()
        self.tower, self.projector = model.get_vision_tower(), self.decoder.mm_projector
        self.patch_size = self.tower.config.patch_size
        self.template = template or own_template(model.config.to_dict())
        self.conversation = conversation(self.template)
        ending = tokenizer.get_added_vocab().get(self.conversation.sep)
        self.stop_ids = frozenset({tokenizer.eos_token_id, ending} - {None})
        if fit not in (None, "pad", "squash"):
            raise UserError(f"An upstream model can pad or squash images, but not {fit} them.")
        self.geometry = ImageGeometry(fit or "pad", self.tower.config.image_size)
        # Upstream's `process_images` reads these two, so its own loops see what we see.
        model.config.image_aspect_ratio = "pad" if self.geometry.fit == "pad" else "square"
        if self.geometry.fit == "squash":
            square = {"height": self.geometry.size, "width": self.geometry.size}
            self.tower.image_processor = transformers.CLIPImageProcessor.from_pretrained(
                self.tower.vision_tower_name, size=square, do_center_crop=False
            )

    def layout(self, size: Size) -> Layout:
        tokens = self.tower.num_patches + (self.tower.select_feature == "cls_patch")
        return square_layout(size, self.geometry, tokens)

    def prepare(self, image: Image) -> Pixels:
        process = import_upstream("llava.mm_utils").process_images
        values = process([image], self.tower.image_processor, self.model.config)
        return Pixels(values, self.layout(image.size))

    def encode(self, images: Sequence[Pixels]) -> list[Tensor]:
        return encode_tiles(self.tower, images, self.tower)

    def tokenize(self, turns: Sequence[Turn], has_image: bool) -> Text:
        source = [
            {"from": t.speaker, "value": t.value.replace(IMAGE_SLOT, "").strip()} for t in turns
        ]
        if has_image:
            slot = IMAGE_SLOT
            if getattr(self.model.config, "mm_use_im_start_end", False):
                slot = f"<im_start>{slot}<im_end>"
            source[0]["value"] = f"{slot}\n{source[0]['value']}".strip()
        ids, labelled = self._prompt(source) if len(turns) % 2 else self._example(source)
        return Text(np.where(ids == IMAGE_ID, SLOT, ids), labelled)

    def _prompt(self, source: list[dict[str, str]]) -> tuple[Any, Any]:
        chat = self.conversation.copy()
        for number, words in enumerate([*(turn["value"] for turn in source), None]):
            chat.append_message(chat.roles[number % 2], words)
        tokenize = import_upstream("llava.mm_utils").tokenizer_image_token
        ids = np.array(tokenize(chat.get_prompt(), self.tokenizer))
        return ids, np.zeros(len(ids), dtype=bool)

    def _example(self, source: list[dict[str, str]]) -> tuple[Any, Any]:
        """Upstream masks a sample wholly, and prints a line, if its count of tokens is off.

        The caller refuses such a sample. At the tokenizer's limit upstream would cut it instead.
        """
        train = import_upstream("llava.train.train")
        with (
            mock.patch.object(train.conversation_lib, "default_conversation", self.conversation),
            mock.patch.object(self.tokenizer, "model_max_length", 1 << 30),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            made = train.preprocess([source], self.tokenizer, has_image=True)
        return made["input_ids"][0].numpy(), made["labels"][0].numpy() >= 0

    def detokenize(self, ids: Sequence[int]) -> str:
        """The pinned tokenizer's `decode` puts spaces around added tokens, or takes them away."""
        pieces = self.tokenizer.convert_ids_to_tokens(ids, skip_special_tokens=True)
        return self.tokenizer.convert_tokens_to_string(pieces).strip() if pieces else ""

    def stock_inputs(self, texts: Sequence[Text], images: Sequence[Image]) -> dict[str, Any]:
        inputs = padded(texts, IMAGE_ID, self.tokenizer.unk_token_id)
        if images:
            pixels = torch.cat([self.prepare(image).values for image in images])
            inputs["images"] = pixels.to(self.model.dtype)
        return inputs

    def save_processor(self, folder: Path) -> None:
        """With the files that upstream's pinned transformers reads, whichever version wrote it."""
        self.tokenizer.init_kwargs["legacy"] = self.tokenizer.legacy
        self.tokenizer.save_pretrained(folder)
        write_json(folder / "added_tokens.json", self.tokenizer.get_added_vocab())
        if not (folder / "tokenizer.model").exists():
            find = transformers.utils.cached_file
            shutil.copy(find(self.tokenizer.name_or_path, "tokenizer.model"), folder)

    def export(self, folder: Path, final: Path) -> Path:
        """Upstream's loader takes the tower and its image processor from the tower's own folder."""
        config = self.model.config
        if self.geometry.fit == "squash":
            self.tower.vision_tower.save_pretrained(folder / TOWER_FOLDER)
            self.tower.image_processor.save_pretrained(folder / TOWER_FOLDER)
            config.mm_vision_tower = str(final.resolve() / TOWER_FOLDER)
        config.mm_use_im_patch_token = False  # or the loader would resize the embeddings
        config.use_cache = True
        if rope := getattr(config, "rope_parameters", None):
            config.rope_theta = rope["rope_theta"]  # where the pinned transformers looks for it
        # A file that sets a temperature without sampling is one that transformers will not save.
        self.model.generation_config = transformers.GenerationConfig.from_model_config(config)
        weights = {n: w for n, w in self.model.state_dict().items() if ".vision_tower." not in n}
        self.model.save_pretrained(folder, state_dict=weights)
        self.save_processor(folder)
        name = name_for_loader(final.name, config.model_type)
        if name == final.name:
            return final
        files = [path.name for path in folder.iterdir() if path.is_file()]
        (folder / name).mkdir()
        for file in files:
            (folder / name / file).symlink_to(Path("..") / file)
        return final / name


def name_for_loader(name: str, model_type: str) -> str:
    """Upstream's loader guesses the model's kind from its folder's name: one that it gets right."""
    wanted = {"llava", "mistral"} if "mistral" in model_type else {"llava"}
    found = {word for word in ("llava", "mistral", "mpt", "plain") if word in name.lower()}
    return name if found == wanted else "-".join(sorted(wanted))


def own_template(config: dict[str, Any]) -> str:
    return "mistral_instruct" if "mistral" in config["model_type"] else "vicuna_v1"


def conversation(template: str) -> Any:
    templates = import_upstream("llava.conversation").conv_templates
    if template not in templates:
        raise unknown("conversation template", template, templates)
    return templates[template]


def load_model(name: str, config: dict[str, Any], dtype: torch.dtype, **options: Any) -> Any:
    """The language model and projector. The class follows the config, never the folder's name."""
    if config.get("image_aspect_ratio") == "anyres" or config.get("unfreeze_mm_vision_tower"):
        raise UserError(
            f"{name} tiles its images (anyres) or has a tower of its own, as LLaVA-1.6 does, and "
            "upstream's train() handles neither. Use the model's transformers version, from "
            "huggingface.co/llava-hf, with `train` and `eval`."
        )
    kind = "Mistral" if "mistral" in config["model_type"] else "Llama"
    if config["model_type"] not in ("llava", "llava_llama", "llava_mistral", "llama", "mistral"):
        raise UserError(
            f"{name} is {config['model_type']!r}. The upstream host takes Llama and Mistral."
        )
    module = import_upstream(f"llava.model.language_model.llava_{kind.lower()}")
    model_class = getattr(module, f"Llava{kind}ForCausalLM")
    # Published models say "llava", which now names transformers' own class and its weight layout.
    settings = model_class.config_class.from_dict(
        config | {"model_type": model_class.config_class.model_type}
    )
    model, report = model_class.from_pretrained(
        name, config=settings, torch_dtype=dtype, output_loading_info=True, **options
    )
    if missing := [key for key in report["missing_keys"] if "mm_projector" not in key]:
        raise UserError(f"{name} lacks {len(missing)} of its weights, such as {min(missing)}.")
    return model


def load_upstream(
    name: str,
    config: dict[str, Any],
    dtype: torch.dtype,
    options: dict[str, Any],
    fit: Fit | None,
    size: int | None,
    template: str | None,
) -> Upstream:
    if (Path(name) / TOWER_FOLDER).is_dir() and fit == "squash":  # an export, which may have moved
        config = config | {"mm_vision_tower": str(Path(name).resolve() / TOWER_FOLDER)}
    model = load_model(name, config, dtype, **options)
    tower = model.get_vision_tower()
    if not tower.is_loaded:
        tower.load_model()
    tower.to(model.device, dtype)
    mend_generate(model)
    tokenizer = load_tokenizer(name)
    tokenizer.pad_token = tokenizer.unk_token
    host = Upstream(model.eval(), tokenizer, fit, template)
    if size not in (None, host.geometry.size):
        raise UserError(f"This model's tower takes {host.geometry.size} pixels and no other size.")
    return host
