"""What all families of the transformers host have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from PIL.Image import Image

from llava_perspective.errors import UserError
from llava_perspective.formats.checkpoint import Fit, ImageGeometry
from llava_perspective.formats.dataset import Turn
from llava_perspective.hosts.chat import ChatFormat
from llava_perspective.modeling.host import SLOT, Host, Pixels, Size, Text, padded


class Family(Host):
    """A subclass names its modules, and sets the processor to show the model the whole image.

    All images go through that processor, and an export saves it, so the two cannot drift apart.
    """

    model_types: ClassVar[tuple[str, ...]]
    fits: ClassVar[tuple[Fit, ...]]  # the model's own way first
    template = "chat_template"

    def __init__(
        self, model: Any, processor: Any, fit: Fit | None = None, size: int | None = None
    ) -> None:
        self.model, self.processor, self.tokenizer = model, processor, processor.tokenizer
        self.family = model.config.model_type
        self.decoder = model.get_decoder()
        if fit and fit not in self.fits:
            ways = " or ".join(self.fits)
            raise UserError(f"A {self.family} model cannot {fit} images. It can {ways} them.")
        self.attach()
        self.geometry = ImageGeometry(fit or self.fits[0], size or self.own_size())
        self.configure()
        if not processor.chat_template:
            raise UserError(f"{model.name_or_path} has no chat template. Use an instruct model.")
        listed = np.ravel(model.generation_config.eos_token_id or []).tolist()
        stops = [each for each in (self.tokenizer.eos_token_id, *listed) if each is not None]
        self.stop_ids = frozenset(stops)
        stop_tokens = self.tokenizer.convert_ids_to_tokens(stops)
        self.chat = ChatFormat(processor, self.image_text(), stop_tokens)

    @abstractmethod
    def attach(self) -> None:
        """Set `tower`, `projector`, `patch_size` and, if it is not 1, `merge`."""

    @abstractmethod
    def configure(self) -> None:
        """Set the processor to `geometry`."""

    def forget_weights(self) -> None:
        """It can then still tokenise and prepare images, and is cheap to send to a worker."""
        self.model = SimpleNamespace(config=self.model.config)
        del self.tower, self.projector, self.decoder

    def own_size(self) -> int:
        return self.model.config.vision_config.image_size

    def image_text(self) -> str:
        """What the processor writes for an image, with its run of image tokens cut to one."""
        return self.processor.image_token

    def count_tokens(self, size: Size) -> int:
        """As the processor would count them."""
        return self.processor._get_num_multimodal_tokens([size[::-1]]).num_image_tokens[0]

    def prepare(self, image: Image) -> Pixels:
        values = self.process([image])["pixel_values"]
        return Pixels(values.reshape(-1, *values.shape[-3:]), self.layout(image.size))

    def process(self, images: Sequence[Image]) -> dict[str, Any]:
        return dict(
            self.processor.image_processor([[each] for each in images], return_tensors="pt")
        )

    def tokenize(self, turns: Sequence[Turn], has_image: bool) -> Text:
        return self.chat.tokenize(self.tokenizer, turns, has_image)

    def stock_inputs(self, texts: Sequence[Text], images: Sequence[Image]) -> dict[str, Any]:
        layouts = (self.layout(image.size) for image in images)
        texts = [text.expanded(next(layouts) if SLOT in text.ids else None) for text in texts]
        image_id = self.tokenizer.convert_tokens_to_ids(self.processor.image_token)
        return padded(texts, image_id, min(self.stop_ids)) | (
            self.process(images) if images else {}
        )

    def save_processor(self, folder: Path) -> None:
        self.processor.tokenizer = self.tokenizer
        self.processor.save_pretrained(folder)

    def export(self, folder: Path, final: Path) -> Path:
        self.model.generation_config.eos_token_id = sorted(self.stop_ids)
        self.model.save_pretrained(folder)
        self.save_processor(folder)
        return final
