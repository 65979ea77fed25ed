"""Hugging Face's Trainer and Accelerate on two ranks. See test_hugging_face.py."""

import functools
import gc
import os
import signal
import sys
from pathlib import Path

import shardline.torch
import torch
import transformers
from accelerate import Accelerator
from jobs.cases import RANK, case, run
from jobs.hugging_face_model import FIELDS, Model, arguments, trainer_of
from loops import NUMBER

FOLDER = Path(sys.argv[1])
SHARDS = sorted(FOLDER.glob("*.tar"))
STREAMS = sorted(FOLDER.glob("streams/*.tar"))


def loader(sources=SHARDS, **options):
    return shardline.torch.Loader(sources, FIELDS, 4, **options)


def trained(name, checkpoint=None, callbacks=()):
    trainer = trainer_of(FOLDER / name, loader(shuffle=True), callbacks=list(callbacks))
    trainer.train(resume_from_checkpoint=checkpoint)
    return {"seen": trainer.model.seen, "weights": trainer.model.scores.weight.tolist()}


class Kill(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 11:
            torch.distributed.barrier()
            os.kill(os.getpid(), signal.SIGKILL)


@case
def unbroken():
    return trained("unbroken")


@case
def resumed():
    return trained("killed", checkpoint=True)


@case
def streamed():
    trainer = trainer_of(FOLDER / "streamed", loader(STREAMS, steps_per_epoch=6))
    trainer.train()
    return trainer.model.seen


def evaluated(data):
    def metrics(found):
        return {"numbers": found.predictions[1].tolist()}

    trainer = trainer_of(FOLDER / "evaluated", None, compute_metrics=metrics)
    results = trainer.predict(data)
    return {
        "evaluate": trainer.evaluate(data),
        "predict": results.predictions[1].tolist(),
        "labels": results.label_ids.tolist(),
    }


@case
def evaluated_short():
    return evaluated(loader())


@case
def evaluated_padded():
    return evaluated(loader(last="pad"))


@case
def evaluated_whole_by_each_rank():
    return evaluated(loader(rank=0, world_size=1))


@case
def plain_trainer():
    dataset = shardline.torch.IterableDataset(SHARDS, FIELDS, 4)
    options = arguments(FOLDER / "plain", per_device_train_batch_size=1)
    options.accelerator_config.dispatch_batches = False
    transformers.Trainer(Model(), options, lambda rows: rows[0], dataset).train()


@case
def prepared_data_loader():
    dataset = shardline.torch.IterableDataset(SHARDS, NUMBER, 4)
    batches = torch.utils.data.DataLoader(dataset, batch_size=None)
    accelerator = fresh_accelerator()
    accelerator.dataloader_config.dispatch_batches = False
    return len(list(accelerator.prepare(batches)))


def fresh_accelerator(**options):
    gc.collect()  # Schedulers of earlier cases would count as this one's.
    return Accelerator(cpu=True, **options)


def ours():
    return loader(shuffle=True)


def theirs():
    rows = [{"n": n, "labels": n} for n in range(53)]
    return torch.utils.data.DataLoader(rows, 4)


def rates(batches, schedule, *, prepare_scheduler=True, accumulate=1, processes_too=False):
    """The learning rate at each of the optimizer's steps, over two epochs."""
    accelerator, model = fresh_accelerator(gradient_accumulation_steps=accumulate), Model()
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    if processes_too or not prepare_scheduler:
        batches = accelerator.prepare(batches)
    scheduler = schedule(optimizer, 2 * len(batches) * (2 if processes_too else 1))
    model, optimizer, batches = accelerator.prepare(model, optimizer, batches)
    if prepare_scheduler:
        scheduler = accelerator.prepare(scheduler)
    found = []
    for _ in range(2):
        for step, batch in enumerate(batches):
            with accelerator.accumulate(model):
                accelerator.backward(model(**batch)["loss"])
                if accelerator.sync_gradients:
                    found.append([step, optimizer.param_groups[0]["lr"]])
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
    return found


def linear(optimizer, steps):
    return transformers.get_linear_schedule_with_warmup(optimizer, 0, steps)


cosine = torch.optim.lr_scheduler.CosineAnnealingLR
decay = functools.partial(torch.optim.lr_scheduler.StepLR, step_size=5, gamma=0.5)


@case
def linear_by_len():
    return rates(ours(), linear)


@case
def cosine_by_len():
    return rates(ours(), cosine)


def both(*arguments, **options):
    return [rates(batches(), *arguments, **options) for batches in (ours, theirs)]


@case
def scheduler_left_out_of_prepare():
    return both(linear, prepare_scheduler=False)


@case
def scheduler_sized_for_the_processes():
    return both(linear, processes_too=True)


@case
def scheduler_of_fixed_steps():
    return both(lambda optimizer, _: decay(optimizer))


@case
def scheduler_of_fixed_steps_that_are_a_multiple_by_chance():
    return both(lambda optimizer, _: cosine(optimizer, T_max=7007))


@case
def accumulated():
    return both(lambda optimizer, _: decay(optimizer), accumulate=3)


if sys.argv[2:] == ["kill"]:
    trained("killed", callbacks=[Kill()])
    sys.exit(f"rank {RANK} was not killed")
run()
