"""The model card of an export."""

import json
from pathlib import PurePath

from llava_perspective.formats.checkpoint import CheckpointInfo
from llava_perspective.prompts import INSTRUCTIONS, instructed, side_question

_UPSTREAM = """\
from llava.mm_utils import get_model_name_from_path
from llava.model.builder import load_pretrained_model

tokenizer, model, image_processor, _ = load_pretrained_model(
    PATH, None, get_model_name_from_path(PATH)
)"""
_TRANSFORMERS = """\
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

processor = AutoProcessor.from_pretrained(PATH)
model = AutoModelForImageTextToText.from_pretrained(PATH)
content = [{{"type": "image"}}, {{"type": "text", "text": {question}}}]
prompt = processor.apply_chat_template(
    [{{"role": "user", "content": content}}], add_generation_prompt=True
)
inputs = processor(text=prompt, images=[Image.open(IMAGE)], return_tensors="pt")
output = model.generate(**inputs, max_new_tokens=128, do_sample=False)
print(processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))"""


def model_card(info: CheckpointInfo) -> str:
    name = info.base_model.name
    on_hub = not PurePath(name).is_absolute()
    question = instructed(side_question("person", "cube"), "cot")
    if info.base_model.family == "upstream":
        loading = (
            "Upstream's loader reads the kind of model from its folder's name. PATH is this folder "
            "or, if its name would mislead, the `llava` folder of links inside it. "
            f"Use the conversation mode `{info.template}`."
        )
        if info.geometry.fit == "squash":
            loading += " If you move it, point `mm_vision_tower` in config.json at `vision_tower`."
        code = _UPSTREAM
    else:
        loading = "PATH is this folder. Its processor prepares images as they were in training."
        code = _TRANSFORMERS.format(question=json.dumps(question))
    front = {"pipeline_tag": "image-text-to-text", "tags": ["perspective-taking"]}
    if on_hub:
        front["base_model"] = name
    sight = ""
    if info.grounded:
        names = ", ".join(info.grounded).replace("`", "'").replace("\n", " ")
        sight = f"It is a specialist, and sees only these things: `{names}`.\n\n"
    header = "\n".join(f"{key}: {json.dumps(value)}" for key, value in front.items())
    shown = (name if on_hub else PurePath(name).name).replace("`", "'")
    return f"""\
---
{header}
---

# A model that answers from someone else's point of view

`{shown}`, fine-tuned and merged by {info.written_by}. The base model's licence applies.

| | |
|---|---|
| Token scheme | {info.scheme or "none"} |
| Preset | {info.preset} |
| Images | {info.geometry.fit}, {info.geometry.size} pixels, never cropped |
| Training | {info.step:,} steps of {info.run["batch_size"]} items |
| Training images | {len(info.fingerprints):,} |

## Use

{loading}

```python
{code}
```

It was trained on questions such as: "{question}"
End with "{INSTRUCTIONS["direct"]}" for a direct answer.

## Limits

{sight}Exporting measures nothing, so this card claims no accuracy. `perspective.json` holds
the settings and a fingerprint of each training image, with which `llava-perspective eval` leaves
out any question whose image was trained on.
"""
