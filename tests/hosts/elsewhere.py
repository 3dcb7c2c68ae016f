"""In a new process: answer the items with each checkpoint, or with each export and no add-on."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import torch
import transformers

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.stock import stock_inputs


def from_checkpoint(folder, prompts):
    import llava_perspective
    from llava_perspective.modeling.decoding import Prompt
    from tests.logits import next_logits

    model = llava_perspective.load(folder)
    logits = next_logits(model.host, [Prompt(prompt.image, prompt.text) for prompt in prompts])
    return logits.tolist(), [model.ask(prompt.image, prompt.text) for prompt in prompts]


def load_export(folder):
    if "mm_vision_tower" not in json.loads(Path(folder, "config.json").read_text()):
        processor = transformers.AutoProcessor.from_pretrained(folder)
        model = transformers.AutoModelForImageTextToText.from_pretrained(folder)
        return SimpleNamespace(
            family="", model=model, processor=processor, tokenizer=processor.tokenizer
        )
    from llava.mm_utils import get_model_name_from_path
    from llava.model.builder import load_pretrained_model

    name = get_model_name_from_path(folder)
    tokenizer, model, images, _ = load_pretrained_model(
        folder, None, name, device="cpu", device_map="cpu"
    )
    tower = SimpleNamespace(image_processor=images)
    return SimpleNamespace(
        family="upstream",
        template="vicuna_v1",
        model=model.float(),
        tokenizer=tokenizer,
        tower=tower,
    )


@torch.no_grad()
def from_export(folder, prompts):
    host, logits, answers = load_export(folder), [], []
    for prompt in prompts:
        inputs = stock_inputs(host, prompt)
        logits.append(host.model(**inputs).logits[0, -1].tolist())
        start = inputs["input_ids"].shape[1]
        if host.family == "upstream":  # its `generate` does not run on every transformers
            ids = inputs["input_ids"]
            while ids.shape[1] < start + 30 and ids[0, -1] != host.tokenizer.eos_token_id:
                best = host.model(ids, images=inputs["images"]).logits[:, -1:].argmax(-1)
                ids = torch.cat([ids, best], 1)
        else:
            ids = host.model.generate(**inputs, max_new_tokens=30)
        text = host.tokenizer.decode(ids[0, start:], skip_special_tokens=True)
        answers.append(" ".join(text.split()).replace("> <", "><"))
    assert "llava_perspective" not in sys.modules
    return logits, answers


job = Path(sys.argv[1])
asked, exports, checkpoints = json.loads(job.read_text())
prompts = [SimpleNamespace(image=Path(image), text=text) for image, text in asked]
results = {folder: from_export(folder, prompts) for folder in exports}
results |= {folder: from_checkpoint(folder, prompts) for folder in checkpoints}
job.write_text(json.dumps(results))
