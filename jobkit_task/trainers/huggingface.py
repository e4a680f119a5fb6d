"""Halts and resumes `transformers.Trainer.train`.

The Trainer keeps its place in an epoch in local variables, and its own way to skip there differs from an unbroken
run in most versions. So a resume lets it idle through the epoch's earlier steps, with empty batches and with the
model, the optimizer and the callbacks switched off. Then everything is put back as it was at the save.
"""

from __future__ import annotations

import atexit
import functools
import json
import math
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator, NamedTuple
from weakref import WeakKeyDictionary

import torch

from .. import random_state
from ..autosave import Autosave
from ..halt import exit_now
from ..optimizer_settings import OptimizerSettings
from ..ranks import Ranks
from ..saves import Save
from . import huggingface_files as files
from . import own_loops, say_autosave_is_off, zero
from .data_position import Epoch, Position
from .layers import checksums_of, layers_of
from .patches import Patches

NEEDED = (
    "get_batch_samples",
    "_evaluate",
    "_load_callback_state",
    "_load_from_checkpoint",
    "_load_optimizer_and_scheduler",
    "_load_rng_state",
    "_maybe_log_save_evaluate",
    "_save_optimizer_and_scheduler",
)
SETTINGS = ("output_dir", "learning_rate", "seed", "max_steps", "num_train_epochs", "weight_decay")
TOTALS = ("current_flos", "_total_loss_scalar", "_globalstep_last_logged", "_initial_global_step")
PROGRESS = ("global_step", "epoch", "num_input_tokens_seen", "total_flos", "best_metric")

_training = False
# A finished save keeps its optimizer only while this process might call train() on the same Trainer again.
_finished_saves: list[Path] = []
# A second call of train() goes on with the first one's optimizer, whose settings have moved on by then.
_settings_by_optimizer: WeakKeyDictionary[Any, OptimizerSettings] = WeakKeyDictionary()


def install(module: ModuleType) -> None:
    original = module.Trainer.train

    @functools.wraps(original)
    def train(self: Any, resume_from_checkpoint: Any = None, trial: Any = None, *args: Any, **kwargs: Any) -> Any:
        global _training

        def run(checkpoint: Any) -> Any:
            return original(self, checkpoint, trial, *args, **kwargs)

        own_loops.stop_watching()
        # A call from inside another call's callback is a part of that call's step.
        if _training:
            return run(resume_from_checkpoint)
        if trial is not None or self.hp_search_backend is not None:
            say_autosave_is_off("a hyperparameter search chooses its trials anew in each attempt")
            return run(resume_from_checkpoint)
        _training = True
        try:
            return _TrainCall(module, self).run(run, resume_from_checkpoint)
        finally:
            _training = False

    module.Trainer.train = train
    own_loops.watch_subclasses(module.Trainer)


def _drop_optimizers() -> None:
    # A script that has crashed may be resumed, and may then need them.
    while _finished_saves and not hasattr(sys, "last_value"):
        files.drop_optimizer(_finished_saves.pop())


class Batching(NamedTuple):
    ranks: int
    size: int
    accumulation: int
    examples: int | None

    @property
    def examples_per_step(self) -> int:
        return self.ranks * self.size * self.accumulation


class _AlreadyFinished(Exception):
    """Leaves train() once it has prepared the model and loaded the weights."""


class _LocatedStep(int):
    """The Trainer divides the step to find its epoch and its place there. This sees the answers, or changes them."""

    locate: Callable[[int], tuple[int, int]]

    def __floordiv__(self, steps_per_epoch: int) -> int:
        return self.locate(steps_per_epoch)[0]

    def __mod__(self, steps_per_epoch: int) -> int:
        return self.locate(steps_per_epoch)[1]


class _TrainCall:
    def __init__(self, module: ModuleType, trainer: Any) -> None:
        self._module, self._trainer, self._args = module, trainer, trainer.args
        self._ranks = Ranks(alone=self._args.world_size == 1)
        settings: dict[str, object] = {name: getattr(self._args, name) for name in SETTINGS}
        settings["examples"] = _length(trainer.train_dataset)
        self._autosave = Autosave(self._ranks, layers_of(trainer.model), settings)
        self._first_epoch = self._epoch_number = self._skipped_batches = 0
        self._epoch = Epoch([])
        self._last_event = ""
        self._gradients_pending = False
        self._loss: Any = None
        self._before_evaluation: dict[str, Any] | None = None
        self._checksums: list[float] = []
        self._stretched = False
        # These serve a resume.
        self._resuming_from: Save | None = None
        self._saved: dict[str, Any] = {}
        self._idling: Patches | None = None
        self._idle_batches = 0
        self._unlogged_loss = 0.0
        self._resumed_iterator: Iterator[Any] | None = None

    def run(self, train: Callable[[Any], Any], checkpoint: Any) -> Any:
        trainer, save = self._trainer, self._autosave.newest
        try:
            with Patches() as patches:
                patches.wrap(trainer.callback_handler, "call_event", self._on_event)
                patches.wrap(trainer, "get_batch_samples", self._get_batches)
                patches.wrap(trainer, "_maybe_log_save_evaluate", self._after_step_or_epoch)
                patches.wrap(trainer, "_evaluate", self._evaluate)
                patches.wrap(trainer, "_load_callback_state", self._load_state)
                patches.callback(self._stop_idling)
                if save:
                    theirs = self._ranks.from_first(lambda: self._newer_checkpoint(checkpoint, save))
                    checkpoint = theirs or str(save.folder)
                    if theirs:
                        self._ranks.say(f"resuming from {theirs}, which is newer than the save at step {save.step}.")
                    else:
                        self._prepare_resume(save, patches)
                patches.wrap(trainer, "_load_optimizer_and_scheduler", self._load_optimizer)
                output = train(checkpoint)
            self._save_result(output)
        except _AlreadyFinished:
            output = self._restore_result()
        finally:
            self._autosave.close()
        return output

    def _on_event(self, call_event: Any, event: str, args: Any, state: Any, control: Any, **kwargs: Any) -> Any:
        if event in ("on_step_end", "on_substep_end", "on_epoch_end"):
            self._last_event = event
        if self._idling:
            return control
        if event == "on_train_begin":
            self._begin()
        control = call_event(event, args, state, control, **kwargs)
        if event == "on_epoch_begin":
            self._begin_epoch()
        elif event in ("on_step_end", "on_substep_end"):
            self._gradients_pending = event == "on_substep_end"
        elif event == "on_prediction_step" and self._before_evaluation and self._autosave.halt_is_due():
            snapshot, self._before_evaluation = self._before_evaluation, None
            if not any(self._ranks.gather(checksums_of(self._trainer.model) != self._checksums)):
                self._save(snapshot)
        return control

    def _begin(self) -> None:
        """With auto_find_batch_size, one call may begin several times."""
        for values in (vars(self._trainer), vars(self._trainer.state)):
            values.update({name: int(value) for name, value in values.items() if isinstance(value, _LocatedStep)})
        if "output" in self._saved:
            raise _AlreadyFinished
        self._optimizer_settings()
        self._epoch_number, self._loss, self._gradients_pending = self._first_epoch - 1, None, False

    def _optimizer_settings(self) -> OptimizerSettings:
        """Return the optimizer's settings, which are noted when this is first called."""
        optimizer = self._trainer.optimizer
        while type(optimizer).__name__ == "AcceleratedOptimizer":
            optimizer = optimizer.optimizer
        if optimizer not in _settings_by_optimizer:
            groups, schedulers = self._changeable()
            # A sharded optimizer may have been loaded already, so only the script's arguments can be trusted.
            _settings_by_optimizer[optimizer] = OptimizerSettings(
                groups or [{"lr": self._args.learning_rate}], schedulers
            )
        return _settings_by_optimizer[optimizer]

    def _changeable(self) -> tuple[list[Any], list[Any]]:
        trainer = self._trainer
        return ([], []) if files.is_sharded(trainer) else (trainer.optimizer.param_groups, [trainer.lr_scheduler])

    def _load_optimizer(self, load: Any, *args: Any, **kwargs: Any) -> Any:
        self._optimizer_settings()
        return load(*args, **kwargs)

    def _begin_epoch(self) -> None:
        self._epoch_number += 1
        self._epoch = Epoch([self._trainer.callback_handler.train_dataloader])
        self._resumed_iterator = None
        if self._epoch_number == self._first_epoch:
            self._epoch.count(self._skipped_batches)
        if self._saved:
            self._idle_batches = self._saved["position"].batches
            if self._idle_batches:
                self._start_idling()

    def _get_batches(self, get_batches: Any, iterator: Any, count: int, *args: Any, **kwargs: Any) -> Any:
        """Between two steps nothing is half done, so this is where saves are made."""
        if self._idling:
            count = min(count, self._idle_batches)
            self._idle_batches -= count
            return [{}] * count, None
        if self._saved:
            self._restore()
        elif not self._autosave.started:
            self._autosave.start()
        elif not self._gradients_pending and self._autosave.save_is_due():
            self._save(self._snapshot())
        return get_batches(self._counted(self._resumed_iterator or iterator), count, *args, **kwargs)

    def _counted(self, iterator: Iterator[Any]) -> Iterator[Any]:
        while True:
            before = self._epoch.position
            self._epoch.before_batch()
            try:
                batch = next(iterator)
            except StopIteration:
                self._epoch.position = before
                return
            self._epoch.count()
            yield batch

    def _after_step_or_epoch(self, log_save_evaluate: Any, loss: Any, *args: Any, **kwargs: Any) -> Any:
        if self._idling:
            if self._idle_batches:
                return None
            if self._saved["evaluating_after"] == "on_epoch_end" != self._last_event:
                self._trainer.control.should_epoch_stop = True
                return None
            self._restore()
        if self._unlogged_loss:
            loss += self._unlogged_loss
        self._loss, self._unlogged_loss = loss, 0.0
        return log_save_evaluate(loss, *args, **kwargs)

    def _evaluate(self, evaluate: Any, *args: Any, **kwargs: Any) -> Any:
        if self._saved:
            return None  # The evaluation that eval_on_start asks for was made in the first attempt.
        if self._autosave.started and not self._gradients_pending and not files.is_sharded(self._trainer):
            self._checksums = checksums_of(self._trainer.model)
            self._before_evaluation = self._snapshot(evaluating_after=self._last_event)
        try:
            return evaluate(*args, **kwargs)
        finally:
            self._before_evaluation = None

    def _snapshot(self, evaluating_after: str | None = None) -> dict[str, Any]:
        trainer, state = self._trainer, self._trainer.state
        scaler = getattr(trainer.accelerator, "scaler", None)
        return {
            "epoch": self._epoch_number,
            "position": self._epoch.position,
            "random": self._epoch.random_state(),
            "batching": self._batching(),
            "planned": (self._args.num_train_epochs, state.max_steps, self._stretched),
            "evaluating_after": evaluating_after,
            "control": dict(vars(trainer.control)) if evaluating_after else {},
            "progress": {name: getattr(state, name) for name in PROGRESS},
            "log_history": list(state.log_history),
            "totals": {name: getattr(trainer, name) for name in TOTALS if hasattr(trainer, name)},
            "unlogged_loss": self._unlogged_loss + (0.0 if self._loss is None else self._loss.item()),
            "callbacks": {key: callback.state() for key, callback in self._stateful_callbacks()},
            "scaler": scaler.state_dict() if scaler else None,
            "in_force": self._optimizer_settings().in_force,
        }

    def _batching(self) -> Batching:
        args, trainer = self._args, self._trainer
        size = trainer._train_batch_size if args.auto_find_batch_size else args.train_batch_size
        return Batching(self._ranks.size, size, args.gradient_accumulation_steps, _length(trainer.train_dataset))

    def _stateful_callbacks(self) -> Iterator[tuple[tuple[str, int], Any]]:
        names = []
        for callback in self._trainer.callback_handler.callbacks:
            if isinstance(callback, self._module.ExportableState):
                names.append(type(callback).__name__)
                yield (names[-1], names.count(names[-1])), callback

    def _save(self, snapshot: dict[str, Any]) -> Path | None:
        def write(folder: Path) -> dict[str, Any]:
            files.write(self._trainer, folder, first_rank=self._ranks.rank == 0)
            return snapshot

        folder = self._autosave.save(self._trainer.state.global_step, write, finished="output" in snapshot)
        if folder:
            _drop_optimizers()
        if self._autosave.halting:
            _finished_saves.clear()
            self._autosave.prepare_to_exit()
            exit_now()
        return folder

    def _save_result(self, output: Any) -> None:
        folder = self._save({**self._snapshot(), "output": output})
        if folder:
            self._drop_optimizer_later(folder)

    def _drop_optimizer_later(self, folder: Path) -> None:
        if self._ranks.rank == 0:
            _finished_saves.append(folder)
            atexit.unregister(_drop_optimizers)
            atexit.register(_drop_optimizers)

    def _newer_checkpoint(self, checkpoint: Any, save: Save) -> str | None:
        """The script's checkpoint counts only if this call wrote it after the save, and wrote all of it."""
        if checkpoint is True and os.path.isdir(self._args.output_dir):
            checkpoint = self._module.get_last_checkpoint(self._args.output_dir)
        if save.finished or not isinstance(checkpoint, (str, os.PathLike)):
            return None
        try:
            state = Path(checkpoint, files.STATE)
            newer = state.stat().st_mtime > save.time and json.loads(state.read_text())["global_step"] > save.step
        except (OSError, ValueError):
            return None
        return str(checkpoint) if newer and not self._args.save_only_model else None

    def _prepare_resume(self, save: Save, patches: Patches) -> None:
        trainer, args = self._trainer, self._args
        if trainer.is_deepspeed_enabled:
            zero.load_what_fits(save, self._ranks, patches)
        self._resuming_from, saved = save, save.state_of(self._ranks.rank)
        if args.auto_find_batch_size:
            trainer._train_batch_size = saved["batching"].size
        before, now = saved["batching"], self._batching()
        if save.finished:
            self._autosave.announce_result()
        else:
            self._autosave.announce_resume(exact=before == now)
        files.read_when_asked(trainer, save.folder, patches)
        if not args.auto_find_batch_size:
            patches.wrap(trainer, "get_train_dataloader", self._get_loader)

        # With larger or smaller steps, the epochs that remain take another number of steps.
        epochs, max_steps, stretched = saved["planned"]
        growth = now.examples_per_step / before.examples_per_step
        if args.max_steps <= 0 and epochs == args.num_train_epochs and (stretched or growth != 1):
            self._stretched = True
            patches.set(args, "max_steps", save.step + max(1, math.ceil((max_steps - save.step) / growth)))

    def _get_loader(self, get_loader: Any) -> Any:
        """Version 4 takes the batch size from the save, though the code may have been mended to need less memory."""
        self._trainer._train_batch_size = self._args.train_batch_size
        return get_loader()

    def _load_state(self, load_callback_state: Any) -> None:
        """The Trainer calls this after it has read its state, and before it works out where to go on."""
        state = self._trainer.state
        if self._resuming_from:
            self._saved = self._resuming_from.state_of(self._ranks.rank)
            vars(state).update(self._saved["progress"], log_history=self._saved["log_history"])
            state.train_batch_size = self._trainer._train_batch_size
            stateful = [callback for _, callback in self._stateful_callbacks()] + [self._trainer.control]
            state.stateful_callbacks = type(state)(stateful_callbacks=stateful).stateful_callbacks
        else:
            load_callback_state()
        state.global_step = _LocatedStep(state.global_step)
        state.global_step.locate = self._locate_save if self._saved else self._locate_script_checkpoint

    def _locate_script_checkpoint(self, steps_per_epoch: int) -> tuple[int, int]:
        self._first_epoch, steps = divmod(int(self._trainer.state.global_step), steps_per_epoch)
        self._skipped_batches = 0 if self._args.ignore_data_skip else steps * self._args.gradient_accumulation_steps
        return self._first_epoch, steps

    def _locate_save(self, steps_per_epoch: int) -> tuple[int, int]:
        """Start at the saved epoch's first step. Division would be wrong where epochs have no known length."""
        saved, now = self._saved, self._batching()
        before = saved["batching"]
        if before != now:
            if now.examples is None:
                steps = saved["position"].batches * before.ranks * before.size // now.examples_per_step
            else:
                saved["epoch"], steps = divmod(saved["progress"]["global_step"], steps_per_epoch)
            saved.update(position=Position(steps * now.accumulation), evaluating_after=None, control={}, batching=now)
        self._first_epoch = saved["epoch"]
        return self._first_epoch, 0

    def _start_idling(self) -> None:
        trainer, nothing = self._trainer, torch.zeros((), device=self._args.device)
        self._idling = patches = Patches()
        patches.silence(trainer, "training_step", nothing)
        patches.silence(trainer, "floating_point_ops", 0)
        patches.silence(trainer.accelerator, "clip_grad_norm_", nothing)
        patches.silence(trainer.optimizer, "step")
        patches.silence(trainer.lr_scheduler, "step")
        counts_tokens = self._args.include_num_input_tokens_seen
        patches.set(self._args, "include_num_input_tokens_seen", "no" if isinstance(counts_tokens, str) else False)

    def _stop_idling(self) -> None:
        if self._idling:
            self._idling.close()
        self._idling = None

    def _restore(self) -> None:
        self._stop_idling()
        trainer, saved, self._saved = self._trainer, self._saved, {}
        own_random_state = random_state.capture()
        # With ignore_data_skip the script asks for the rest of the epoch to come from the start of the data.
        if self._args.ignore_data_skip:
            self._epoch.count(saved["position"].batches)
        else:
            loader = trainer.callback_handler.train_dataloader
            self._resumed_iterator = self._epoch.seek(saved["position"], lambda: iter(loader))
        self._restore_counters(saved)
        self._optimizer_settings().apply_changes(saved.get("in_force"), *self._changeable(), self._ranks.say)
        vars(trainer.control).update(saved["control"])
        self._unlogged_loss = saved["unlogged_loss"]
        self._autosave.start()
        self._epoch.restore(saved["random"] or own_random_state)

    def _restore_counters(self, saved: dict[str, Any]) -> None:
        trainer = self._trainer
        vars(trainer.state).update(saved["progress"])
        vars(trainer).update(saved["totals"])
        for key, callback in self._stateful_callbacks():
            for name, value in saved["callbacks"].get(key, {}).get("attributes", {}).items():
                setattr(callback, name, value)
        if saved["scaler"] and trainer.accelerator.scaler:
            trainer.accelerator.scaler.load_state_dict(saved["scaler"])

    def _restore_result(self) -> Any:
        trainer, saved = self._trainer, self._saved
        self._restore_counters(saved)
        if trainer.neftune_noise_alpha is not None:
            trainer.neftune_hook_handle.remove()
        trainer.is_in_train = False
        self._epoch.restore(saved["random"])
        assert self._autosave.newest
        self._drop_optimizer_later(self._autosave.newest.folder)
        return saved["output"]


def _length(dataset: Any) -> int | None:
    try:
        return len(dataset)
    except TypeError:
        return None
