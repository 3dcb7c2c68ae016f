"""What both hosts add to the transformers Trainer: sampler, optimiser groups, saving, resuming."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec
import numpy as np
import torch
from safetensors.torch import save_file
from transformers import PrinterCallback, ProgressCallback, Trainer

from llava_perspective import __version__
from llava_perspective.curriculum import CurriculumSampler, kind_of
from llava_perspective.errors import UserError
from llava_perspective.files import digest, write_json
from llava_perspective.fingerprints import fingerprint
from llava_perspective.formats.checkpoint import CLOSED_KEY, BaseModel, CheckpointInfo
from llava_perspective.hardware import without_cudnn_attention
from llava_perspective.images import load_image
from llava_perspective.modeling import runs
from llava_perspective.modeling.batches import Batch, collate
from llava_perspective.modeling.checkpoint import read_tensors, save_weights
from llava_perspective.modeling.examples import Example, TrainingData
from llava_perspective.modeling.features import CACHE_GIB, FeatureCache, encode_all
from llava_perspective.modeling.learner import Learner
from llava_perspective.modeling.monitor import MixLog, NoLastSnapshot, Progress, SaveByTheClock
from llava_perspective.modeling.rows import matrices
from llava_perspective.modeling.sharding import full_shape
from llava_perspective.modeling.whitening import SAMPLE_IMAGES
from llava_perspective.progress import track

logger = logging.getLogger(__name__)

# The trainable parameters as they stand in memory. DeepSpeed keeps its own.
RESUME_FILE = "resume.safetensors"


@dataclass(frozen=True)
class Plan:
    """What a run needs beyond the Trainer's own arguments."""

    data: TrainingData
    base: BaseModel
    examples: Callable[[], list[Example]]  # makes them, which a finished run need not
    projector_lr: float
    rows_lr: float
    grounded: Sequence[str] = ()  # the things that the base was grounded on
    cache_gib: float = CACHE_GIB
    save_minutes: float | None = None
    keep_snapshots: bool = True  # once the run is finished
    overwrite: bool = False


class PerspectiveTrainer(Trainer):
    def __init__(self, learner: Learner, args: Any, plan: Plan) -> None:
        self.learner, self.plan, self.folder = learner, plan, Path(args.output_dir)
        # The Trainer would drop an old snapshot before the new one is marked complete.
        self.snapshot_limit, args.save_total_limit = args.save_total_limit, None
        args.remove_unused_columns = False
        args._n_gpu = min(args.n_gpu, 1)  # DataParallel cannot split a packed batch
        if args.ddp_find_unused_parameters is None:
            args.ddp_find_unused_parameters = False
        if args.dataloader_num_workers and hasattr(args, "dataloader_multiprocessing_context"):
            args.dataloader_multiprocessing_context = "fork"  # a trainer cannot be pickled
        self.mix = MixLog(plan.data.schedule)
        clock = [SaveByTheClock(plan.save_minutes)] if plan.save_minutes else []
        super().__init__(
            model=learner,
            args=args,
            train_dataset=range(len(plan.data.items)),
            data_collator=self._collate,
            callbacks=[*clock, NoLastSnapshot(), Progress(), self.mix],
        )
        self.remove_callback(ProgressCallback)
        self.remove_callback(PrinterCallback)
        plugin = getattr(self.accelerator.state, "deepspeed_plugin", None)
        self._deepspeed = plugin.deepspeed_config if self.is_deepspeed_enabled and plugin else {}
        rates = {args.learning_rate, plan.projector_lr, plan.rows_lr}
        if "optimizer" in self._deepspeed and len(rates) > 1:
            raise UserError(
                'The DeepSpeed config has an "optimizer", which would train the adapter, the '
                "projector and the new rows all at one rate. Remove that block."
            )
        self.sampler = CurriculumSampler(self, plan.data.items, plan.data.schedule)
        # Small updates vanish in 16 bits. DeepSpeed wants one type, and keeps its own float32.
        dtype = torch.float32
        if self.is_deepspeed_enabled and (args.bf16 or args.fp16):
            dtype = torch.bfloat16 if args.bf16 else torch.float16
        for parameter in learner.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.to(dtype)

    @without_cudnn_attention()
    def fit(self) -> None:
        """Train to the end, from the last complete snapshot if there is one."""
        plan, self.run = self.plan, self._describe_run()
        if runs.is_finished(self.folder, self.run, plan.base.name, plan.overwrite):
            return
        self._prepare_data()
        self._barrier()
        if self.args.should_save:
            runs.claim_folder(self.folder, self.run, plan.overwrite)
        self._barrier()
        resume = next(map(str, reversed(runs.complete_snapshots(self.folder))), None)
        if resume:
            logger.info("Resuming from %s.", resume)
        with closing(self._open_cache()) as cache, self._lean_deepspeed_snapshots():
            self._calibrate(cache)
            super().train(resume_from_checkpoint=resume)
        self.save_model()
        if self.args.should_save:
            self.state.save_to_json(str(self.folder / "trainer_state.json"))
            write_json(self.folder / "curriculum.json", self.mix.stages(self.state))
            self._mark_complete(self.folder)
            for snapshot in [] if plan.keep_snapshots else runs.snapshots(self.folder):
                runs.discard(snapshot)
        self._barrier()

    def _prepare_data(self) -> None:
        data, order = self.plan.data, self.sampler.order
        # Every item is checked, so that a short trial finds what a long run would.
        self.examples = self.plan.examples()
        labels = np.array([example.text.labelled.sum() for example in self.examples])
        self.labels_in_step = labels[order].reshape(self.sampler.steps, -1).sum(1)
        self.fingerprints = _fingerprints(data, order)

    def _open_cache(self) -> FeatureCache:
        args = self.args
        batches = np.reshape(self.sampler.order, (-1, args.world_size, args.train_batch_size))
        visits = Counter(
            image
            for batch in batches[:, args.process_index]
            for image in {self.examples[index].image for index in batch}
        )
        recurring = {image for image, count in visits.items() if image and count > 1}
        self.folder.mkdir(parents=True, exist_ok=True)
        limit = int(self.plan.cache_gib * 2**30)
        self.learner.cache = FeatureCache(self.folder, limit, recurring, args.world_size)
        return self.learner.cache

    def _calibrate(self, cache: FeatureCache) -> None:
        """Whiten by the first images of the run."""
        learner, host = self.learner, self.learner.host
        if learner.update is not None:
            drawn = filter(None, (self.examples[index].image for index in self.sampler.order))
            sample = list(dict.fromkeys(drawn))[:SAMPLE_IMAGES]
            learner.to(self.args.device)  # DeepSpeed would do so only later
            images = [host.prepare(load_image(path)) for path in sample]
            features = encode_all(host, images)
            learner.update.calibrate(host, features, [image.layout for image in images])
            for path, each in zip(sample, features, strict=True):
                cache.put(path, each)

    def _describe_run(self) -> dict[str, Any]:
        args, plan, learner = self.args, self.plan, self.learner
        data = (plan.data.items, plan.data.schedule, plan.data.fingerprints)
        lora = getattr(learner.adapted, "peft_config", {}).get("default")
        run = {
            "data": digest(data),
            "image_folder": str(plan.data.image_folder.resolve()),
            "base_model": plan.base.digests | plan.base.settings,
            "quantized": plan.base.quantization is not None,
            "template": learner.host.template,
            "geometry": learner.host.geometry,
            "steps": self.sampler.steps,
            "batch_size": self.sampler.batch_size,
            "batch_size_per_rank": args.train_batch_size,
            "ranks": args.world_size,
            "zero_stage": self._deepspeed.get("zero_optimization", {}).get("stage"),
            "seed": [args.seed, args.data_seed],
            "learning_rates": [args.learning_rate, plan.projector_lr, plan.rows_lr],
            "scheduler": [args.lr_scheduler_type, args.get_warmup_steps(self.sampler.steps)],
            "weight_decay": args.weight_decay,
            "lora": lora and [lora.r, lora.lora_alpha, lora.lora_dropout],
            "whiten": learner.update is not None,
            "trained_parameters": self.get_num_trainable_parameters(),
        }
        if learner.soft_targets is not None:
            run["soft_targets"] = learner.soft_targets.sigma
        if learner.closed:
            run[CLOSED_KEY] = True
        return msgspec.json.decode(msgspec.json.encode(run))

    def get_num_trainable_parameters(self) -> int:
        trained = (each for each in self.learner.parameters() if each.requires_grad)
        return sum(full_shape(each).numel() for each in trained)

    # A step

    def _get_train_sampler(self, *_: Any) -> CurriculumSampler:
        return self.sampler

    def _collate(self, indices: Sequence[int]) -> dict[str, Batch]:
        examples: list[Example] = [self.examples[index] for index in indices]
        return {"batch": collate(examples, self.learner.host, self.learner.cache or ())}

    def compute_loss(
        self, model: Any, inputs: dict[str, Batch], *_: Any, **__: Any
    ) -> torch.Tensor:
        """The mean over all labels of the step. The Trainer averages over the step's batches."""
        self.mix.pending.update(inputs["batch"].kinds)
        batches = self.args.gradient_accumulation_steps * self.args.world_size
        return model(**inputs) * float(batches / self.labels_in_step[self.state.global_step])

    def create_optimizer(self, *_: Any) -> torch.optim.Optimizer:
        if getattr(self, "optimizer", None) is None:
            learner, plan = self.learner, self.plan
            projector = [*learner.host.projector.parameters()]
            projector += learner.update.parameters() if learner.update else ()
            rates = dict.fromkeys(map(id, projector), plan.projector_lr)
            rows = learner.rows.parameters() if learner.rows else matrices(learner.host.model)
            rates |= dict.fromkeys(map(id, rows), plan.rows_lr)
            groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
            for each in learner.parameters():
                if each.requires_grad:
                    decay = self.args.weight_decay if len(full_shape(each)) == 2 else 0.0
                    rate = rates.get(id(each), self.args.learning_rate)
                    groups.setdefault((rate, decay), []).append(each)
            kind, options = self.get_optimizer_cls_and_kwargs(self.args)
            self.optimizer = kind(
                [{"params": v, "lr": lr, "weight_decay": wd} for (lr, wd), v in groups.items()],
                **options,
            )
        return self.optimizer

    # Saving and resuming

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        folder = Path(output_dir or self.folder)
        save_weights(self.learner, folder, writer=self.args.should_save)
        if _internal_call and self.args.should_save and not self.is_deepspeed_enabled:
            save_file(self._trained(), folder / RESUME_FILE)

    def _save_checkpoint(self, *arguments: Any, **options: Any) -> None:
        snapshot = self.folder / f"checkpoint-{self.state.global_step}"
        Trainer._save_checkpoint(self, *arguments, **options)
        self._barrier()
        if self.args.should_save:
            self._mark_complete(snapshot)
            for old in runs.snapshots(self.folder)[: -(self.snapshot_limit or 0)]:
                runs.discard(old)

    def _load_from_checkpoint(self, snapshot: str, *_: Any) -> None:
        saved = read_tensors(Path(snapshot) / RESUME_FILE)
        for name, tensor in self._trained().items():
            tensor.copy_(saved[name])

    def _trained(self) -> dict[str, torch.Tensor]:
        return {name: p.detach() for name, p in self.learner.named_parameters() if p.requires_grad}

    def _mark_complete(self, folder: Path) -> None:
        data, host = self.plan.data, self.learner.host
        info = CheckpointInfo(
            written_by=f"llava-perspective {__version__}",
            base_model=self.plan.base,
            scheme=data.scheme.name if data.scheme else None,
            preset=data.preset,
            template=host.template,
            geometry=host.geometry,
            run=self.run,
            step=self.state.global_step,
            grounded=[*self.plan.grounded],
            chains_only={*map(kind_of, data.items)} - {"atomic"} == {"cot"},
            fingerprints=self.fingerprints,
        )
        runs.mark_complete(folder, info)

    def _barrier(self) -> None:
        if self.args.world_size > 1:
            torch.distributed.barrier()

    @contextmanager
    def _lean_deepspeed_snapshots(self) -> Iterator[None]:
        """Leave the frozen weights out. The Trainer does so only if PEFT's is the root module."""
        with ExitStack() as stack:
            if self.is_deepspeed_enabled:
                from deepspeed import DeepSpeedEngine

                for name, forced in (
                    ("save_checkpoint", {"exclude_frozen_parameters": True}),
                    ("load_checkpoint", {"load_module_strict": False}),
                ):
                    method = _with_options(getattr(DeepSpeedEngine, name), forced)
                    stack.enter_context(mock.patch.object(DeepSpeedEngine, name, method))
            yield


def _with_options(method: Any, forced: dict[str, bool]) -> Any:
    return lambda *arguments, **options: method(*arguments, **options | forced)


def _fingerprints(data: TrainingData, order: Sequence[int]) -> dict[str, str]:
    """Of every image that the run draws, also of those that the manifest does not know."""
    names = sorted({name for index in order if (name := data.items[index].image)})
    unknown = [name for name in names if name not in data.fingerprints]
    with ThreadPoolExecutor() as pool:
        taken = pool.map(lambda name: fingerprint(data.image_folder / name), unknown)
        found = dict(zip(unknown, track(taken, "Fingerprinting", len(unknown)), strict=True))
    return {name: found.get(name) or data.fingerprints[name] for name in names}
