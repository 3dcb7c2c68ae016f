"""Training a tiny model on either host, in this process or under a real launcher."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import msgspec
from safetensors.torch import load_file

from llava_perspective.hosts.upstream import training as upstream
from llava_perspective.workflows.train import make_trainer
from llava_perspective.workflows.train_config import TrainConfig

ROOT = Path(__file__).parents[1]
LAUNCHER = ROOT / "scripts" / "finetune_perspective.sh"
RATE = 4e-3
FIT = upstream.PerspectiveTrainer.fit


def as_flags(**values):
    return [text for name, value in values.items() for text in (f"--{name}", str(value))]


def upstream_flags(model, data, out, steps, batch, **more):
    settings = {"learning_rate": RATE, "mm_projector_lr": RATE, "lora_r": 16, "lora_alpha": 32}
    settings |= {"gradient_checkpointing": False, "lora_dropout": 0, "seed": 0}
    return as_flags(
        model_name_or_path=model,
        data_path=data / "train.json",
        output_dir=out,
        max_steps=steps,
        per_device_train_batch_size=batch,
        **settings | more,
    )


def config(steps, batch, **more):
    rates = {"learning_rate": RATE, "projector_lr": RATE, "rows_lr": RATE}
    return TrainConfig(max_steps=steps, batch_size=batch, **rates | more)


def train_flags(model, data, out, steps, batch, **more):
    file = out.with_name(f"{out.name}.yaml")
    file.write_bytes(msgspec.yaml.encode(config(steps, batch, **more)))
    return ["train", *as_flags(model=model, data=data, out=out, config=file)]


def fit(family, model, data, out, steps=2, batch=4, **more):
    """Train in this process, and return the learner as it stands in memory."""
    if family != "upstream":
        trainer = make_trainer(model, data, out, config(steps, batch, **more))
        trainer.fit()
        return trainer.learner
    with mock.patch.object(upstream.PerspectiveTrainer, "fit", autospec=True) as spy:
        spy.side_effect = FIT
        upstream.finetune(upstream_flags(model, data, out, steps, batch, **more))
    return spy.call_args.args[0].learner


def weights(checkpoint):
    files = ("adapter_model.safetensors", "perspective.safetensors")
    return {name: t for file in files for name, t in load_file(checkpoint / file).items()}


def losses(checkpoint):
    history = json.loads((checkpoint / "trainer_state.json").read_text())["log_history"]
    return [entry["loss"] for entry in history if "loss" in entry]


def run(*command, succeeds=True, cwd=None, **variables):
    """A program of this environment, on one CPU thread. Its ranks talk over loopback."""
    folder = Path(sys.executable).parent
    environment = os.environ | {
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        **variables,
    }
    done = subprocess.run(
        [str(word) for word in command],
        env=environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (done.returncode == 0) == succeeds, done.stdout[-2000:] + done.stderr[-6000:]
    return done


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def two_ranks(launcher):
    port = free_port()
    place = ["--master_addr", "127.0.0.1", "--master_port", port]
    return {
        "deepspeed": ["deepspeed", "--num_accelerators", 2, *place],
        "accelerate": [
            *("accelerate", "launch", "--multi_gpu", "--num_processes", 2),
            *("--main_process_ip", "127.0.0.1", "--main_process_port", port),
        ],
        "torchrun": ["torchrun", "--nproc_per_node", 2, *place],
    }[launcher]
