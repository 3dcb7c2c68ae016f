"""What our own path computes, to hold beside the stock model's."""

import torch

from llava_perspective.modeling.decoding import embed_prompts
from llava_perspective.modeling.packing import run_decoder


@torch.inference_mode()
def next_logits(host, prompts):
    """(prompts, vocabulary): the logits of each answer's first token."""
    packed, embeddings = embed_prompts(host, prompts)
    hidden = run_decoder(host, embeddings, packed.mask(host.device), packed.positions)
    last = hidden.flatten(0, 1)[[path[-1] for path in packed.paths]]
    return host.model.get_output_embeddings()(last).float()
