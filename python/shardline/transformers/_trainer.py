"""The Trainer."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import transformers
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, EvalLoopOutput, EvalPrediction

import shardline
from shardline.torch import IterableDataset, Loader
from shardline.transformers._batches import Batches
from shardline.transformers._evaluation import Evaluation

if not hasattr(transformers.Trainer, "get_resumed_dataloader"):
    raise ImportError(
        f"transformers {transformers.__version__} is too old: pip install 'shardline[transformers]'"
    )


class Trainer(transformers.Trainer):
    """`transformers.Trainer`, whose data sets may be `shardline.torch.Loader`s.

    A loader's batches go to the model as they are, so name its fields after the model's arguments.
    Its own batch size, shuffle and seed apply. Training sees every sample once in an epoch,
    evaluation counts none twice, and checkpoints hold the loader's state, so that
    `resume_from_checkpoint` goes on at the next batch. Other data sets work as usual.
    """

    _train_batches: Batches | None = None

    def get_train_dataloader(self) -> Any:
        if (loader := self._loader_of(self.train_dataset)) is None:
            self._train_batches = None
            return super().get_train_dataloader()
        if self.args.auto_find_batch_size:
            raise ValueError("auto_find_batch_size cannot change a shardline loader's batch_size")
        self._train_batches = Batches(loader, self._to_inputs)
        self._train_batch_size = loader._options["batch_size"]
        return self._train_batches

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data: Any = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(data, str) and isinstance(self.eval_dataset, Mapping):
            data = self.eval_dataset[data]
        evaluation = self._evaluation_of(data)
        return super().get_eval_dataloader(eval_dataset) if evaluation is None else evaluation

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        evaluation = self._evaluation_of(test_dataset)
        return super().get_test_dataloader(test_dataset) if evaluation is None else evaluation

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, Batches):
            return super().get_resumed_dataloader(dataloader, num_batches)
        if not dataloader.is_resumed:  # The checkpoint has no state of a loader.
            dataloader.batches_to_skip = num_batches
        return dataloader

    def num_examples(self, dataloader: Any) -> int:
        if not isinstance(dataloader, Batches | Evaluation):
            return super().num_examples(dataloader)
        loader = dataloader.loader
        return int(len(dataloader) * loader._options["batch_size"] * loader._placement().world_size)

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> EvalLoopOutput:
        if not isinstance(dataloader, Evaluation):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        gather, compute = self.gather_function, self.compute_metrics

        def compute_in_order(found: EvalPrediction) -> Any:
            assert compute is not None
            parts = found.predictions, found.label_ids, found.inputs, found.losses
            return compute(EvalPrediction(*dataloader.in_order(parts)))

        if compute is not None and not self.args.batch_eval_metrics:
            self.compute_metrics = compute_in_order
        self.gather_function = dataloader.gather
        try:
            output = super().evaluation_loop(cast(Any, dataloader), *args, **kwargs)
        finally:
            self.gather_function, self.compute_metrics = gather, compute
        predictions, labels = dataloader.in_order((output.predictions, output.label_ids))
        return EvalLoopOutput(predictions, labels, output.metrics, dataloader.total())

    def _save_checkpoint(self, model: Any, trial: Any, *args: Any, **kwargs: Any) -> None:
        if self._train_batches is not None:
            folder = Path(
                self._get_output_dir(trial), f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}"
            )
            loader = self._train_batches.loader
            if self.args.should_save or self._has_own_data(loader):
                folder.mkdir(parents=True, exist_ok=True)
                self._state_file(folder, loader).write_text(json.dumps(loader.state_dict()))
        super()._save_checkpoint(model, trial, *args, **kwargs)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint is None or self._train_batches is None or self.args.ignore_data_skip:
            return
        loader = self._train_batches.loader
        if (file := self._state_file(Path(checkpoint), loader)).exists():
            state, own = json.loads(file.read_text()), loader.state_dict()
            for name in ("world_size", "batch_size"):
                if state[name] != own[name]:
                    raise ValueError(
                        f"{checkpoint} was saved with {name}={state[name]}, and the Trainer counts "
                        "its epochs in steps of that size; keep it, or pass ignore_data_skip=True "
                        "to start an epoch anew"
                    )
            loader.load_state_dict(state)
            self._train_batches.is_resumed = True

    def _has_own_data(self, loader: Loader) -> bool:
        return loader._placement().world_size == 1 < self.args.world_size

    def _state_file(self, folder: Path, loader: Loader) -> Path:
        suffix = f"_{self.args.process_index}" if self._has_own_data(loader) else ""
        return folder / f"shardline_loader{suffix}.json"

    def _loader_of(self, data: Any) -> Loader | None:
        loader = data._loader if isinstance(data, IterableDataset) else data
        if not isinstance(loader, Loader):
            if isinstance(loader, shardline.Loader):
                raise TypeError("the Trainer needs tensors: use shardline.torch.Loader")
            return None
        if loader._options["last"] == "uneven" and self.args.world_size > 1:
            raise ValueError(
                'the Trainer needs the same number of steps on all ranks, so not last="uneven"'
            )
        peers = self.get_tp_size() * self.get_cp_size()
        if peers > 1 and loader._placement().world_size * peers > self.args.world_size:
            raise ValueError(
                "tensor- and context-parallel peers must get the same batches; give the loader the "
                "data-parallel part of the device mesh as mesh="
            )
        return loader

    def _evaluation_of(self, data: Any) -> Evaluation | None:
        if (loader := self._loader_of(data)) is None:
            return None
        return Evaluation(loader, self._to_inputs, self.accelerator, self.args.eval_batch_size)

    def _to_inputs(self, batch: Any) -> Any:
        """What the Trainer's DataLoader would make of these samples."""
        if not isinstance(batch, Mapping):
            return batch
        inputs = {name: column for name, column in batch.items() if name != "__mask__"}
        if self.args.remove_unused_columns:
            self._set_signature_columns_if_needed()
            inputs = {
                name: inputs[name] for name in inputs if name in (self._signature_columns or ())
            }
        collator: Any = self.data_collator
        stacks = transformers.DefaultDataCollator | transformers.DataCollatorWithPadding
        if collator is not transformers.default_data_collator and not isinstance(collator, stacks):
            rows = zip(*inputs.values(), strict=True)
            return collator([dict(zip(inputs, row, strict=True)) for row in rows])
        return {
            "labels" if name in ("label", "label_ids") else name: inputs[name] for name in inputs
        }
