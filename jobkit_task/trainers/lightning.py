"""Halts and resumes Lightning's `Trainer.fit`, under either of its import names.

Lightning loads the weights, the optimizers and the callbacks. Its own way to restart in the middle of an epoch
repeats data and differs between versions. So the epoch begins as a fresh one, and is then moved to the saved place.
"""

from __future__ import annotations

import functools
import inspect
import os
import re
import signal
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from .. import random_state
from ..autosave import Autosave
from ..halt import EXIT_CODE, HeldSignal, exit_now
from ..optimizer_settings import OptimizerSettings, groups_of
from ..ranks import Ranks
from ..saves import Save, dump, load
from ..shares import class_names
from . import say_autosave_is_off, zero
from .data_position import Epoch
from .layers import checksums_of, layers_of
from .lightning_metrics import EpochMetrics
from .patches import Patches

NEEDED = ("fit", "_run", "_run_stage", "_run_sanity_check")
CHECKPOINT = "lightning.ckpt"
SHARDING_STRATEGIES = {"FSDPStrategy", "DeepSpeedStrategy", "ModelParallelStrategy"}
TUNING_CALLBACKS = {"LearningRateFinder", "BatchSizeFinder"}

_fitting = False
# Once the Tuner has chosen a learning rate, a rate that differs from the saved one is not the user's doing.
_rate_was_tuned = False


def install(module: ModuleType) -> None:
    original_fit, original_run = module.Trainer.fit, module.Trainer._run
    package = module.__name__.rpartition(".trainer.trainer")[0]

    @functools.wraps(original_fit)
    def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        if "_MultiProcessingLauncher" not in class_names(self.strategy.launcher):
            return original_fit(self, *args, **kwargs)
        return _wait_for_spawned_ranks(self.strategy.launcher, lambda: original_fit(self, *args, **kwargs))

    # Unlike fit(), this runs in every rank, however the ranks were started.
    @functools.wraps(original_run)
    def run(self: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        global _fitting
        if _fitting or self.state.fn != "fit" or not _can_autosave(self, model):
            return original_run(self, model, *args, **kwargs)
        _fitting = True
        try:
            with Patches() as patches:
                _FitCall(package, self, model, patches)
                return original_run(self, model, *args, **kwargs)
        finally:
            _fitting = False

    module.Trainer.fit, module.Trainer._run = fit, run


def _can_autosave(trainer: Any, model: Any) -> bool:
    global _rate_was_tuned
    tuners = [callback for callback in trainer.callbacks if class_names(callback) & TUNING_CALLBACKS]
    _rate_was_tuned |= any("LearningRateFinder" in class_names(callback) for callback in tuners)
    # These are short trials, which a resumed job simply makes again.
    if trainer.fast_dev_run or any(callback._early_exit for callback in tuners):
        return False
    if tuners:
        say_autosave_is_off(f"{type(tuners[0]).__name__} restarts the training loop; call Tuner before fit() instead")
        return False
    if "dataloader_iter" in inspect.signature(model.training_step).parameters:
        say_autosave_is_off("training_step takes dataloader_iter, so its place in the data is unknown")
        return False
    return True


def _wait_for_spawned_ranks(launcher: Any, fit: Any) -> Any:
    """With ddp_spawn this process only waits. Its death would kill the ranks before they have saved."""

    class ForwardedSignal(HeldSignal):
        def __call__(self, *args: Any) -> None:
            super().__call__(*args)
            launcher.kill(signal.SIGTERM)
            leave()

    def leave() -> None:
        for process in launcher.procs:
            process.join()
        held.run_script_handler()
        exit_now()

    held = ForwardedSignal()
    held.hold()
    try:
        return fit()
    except torch.multiprocessing.ProcessExitedException as error:
        if error.exit_code == EXIT_CODE:
            leave()
        raise
    finally:
        held.release()


class _FitCall:
    def __init__(self, package: str, trainer: Any, model: Any, patches: Patches) -> None:
        self._trainer, self._patches = trainer, patches
        self._fit_loop, self._epoch_loop = trainer.fit_loop, trainer.fit_loop.epoch_loop
        self._sharded = bool(class_names(trainer.strategy) & SHARDING_STRATEGIES)
        self._model = (type(model).__name__, layers_of(model))
        self._settings = _settings(trainer, model)
        self._epoch = Epoch([])
        self._before_validation: dict[str, Any] | None = None
        self._checksums: list[float] = []
        self._saved: dict[str, Any] = {}
        patches.wrap(trainer._checkpoint_connector, "_restore_modules_and_callbacks", self._choose_checkpoint)
        patches.wrap(trainer._signal_connector, "register_signal_handlers", self._keep_sigterm)
        patches.wrap(sys.modules[f"{package}.loops.fetchers"]._DataFetcher, "__iter__", self._begin_epoch)
        patches.wrap(trainer.strategy, "setup", self._set_up_optimizers)
        patches.wrap(self._fit_loop, "run", self._run)
        patches.wrap(self._epoch_loop, "on_run_start", self._enter_epoch)
        patches.wrap(self._epoch_loop, "advance", self._advance)
        patches.wrap(self._epoch_loop.val_loop, "run", self._validate)
        patches.wrap(self._epoch_loop.val_loop, "_evaluation_step", self._validation_step)

    def _set_up_optimizers(self, set_up: Any, *args: Any, **kwargs: Any) -> None:
        set_up(*args, **kwargs)
        if self._trainer.state.fn == "fit":
            self._optimizer_settings = OptimizerSettings(groups_of(self._trainer.optimizers), self._schedulers())

    def _schedulers(self) -> list[Any]:
        return [config.scheduler for config in self._trainer.lr_scheduler_configs]

    def _keep_sigterm(self, register_handlers: Any) -> None:
        """Lightning's handler stops each rank by itself, unsaved and with exit code 0."""
        connector = self._trainer._signal_connector

        def register(original: Any, number: int, handler: Any) -> None:
            if number != signal.SIGTERM:
                original(number, handler)

        with Patches() as patches:
            patches.wrap(connector, "_register_signal", register)
            register_handlers()
        connector._original_handlers.pop(signal.SIGTERM, None)

    def _choose_checkpoint(self, restore: Any, theirs: Any = None, *args: Any, **kwargs: Any) -> None:
        """Choose between our save and the script's. This is the first moment at which the ranks can talk."""
        trainer = self._trainer
        if trainer.state.fn != "fit":  # A callback is running test() or validate().
            restore(theirs, *args, **kwargs)
            return
        self._ranks = Ranks(alone=trainer.world_size == 1)
        self._autosave = Autosave(self._ranks, self._model, self._settings)
        self._patches.callback(self._autosave.close)
        save = self._autosave.newest
        if save and self._ranks.from_first(functools.partial(_is_newer, theirs, save)):
            self._ranks.say(f"resuming from {theirs}, which is newer than the save at step {save.step}.")
            save = None
        if not save:
            restore(theirs, *args, **kwargs)
            return
        if "DeepSpeedStrategy" in class_names(trainer.strategy):
            zero.load_what_fits(save, self._ranks, self._patches)
        self._saved = save.state_of(self._ranks.rank)
        # Each attempt logs to a new version_N, where ModelCheckpoint would forget its best models.
        for callback in trainer.checkpoint_callbacks:
            vars(callback).update(self._saved["checkpointing"].get(callback.state_key, {}))
        self._patches.silence(trainer, "_run_sanity_check")
        self._patches.wrap(trainer._checkpoint_connector, "restore_lr_schedulers", self._restore_schedulers)
        with Patches() as patches:
            if self._sharded:
                patches.wrap(torch, "load", lambda load, *args, **kw: load(*args, **{**kw, "weights_only": False}))
            else:
                patches.set(trainer.strategy, "load_checkpoint", lambda *args, **kw: load(save.folder / CHECKPOINT))
            restore(str(save.folder / CHECKPOINT), *args, **kwargs)
        trainer._checkpoint_connector._ckpt_path = theirs

    def _restore_schedulers(self, restore: Any) -> None:
        """With fewer ranks there are more steps, and OneCycleLR raises an error past the total that it saved."""
        plans = [
            (it, it.total_steps, it._schedule_phases) for it in self._schedulers() if hasattr(it, "_schedule_phases")
        ]
        restore()
        for scheduler, total_steps, phases in plans:
            if total_steps > scheduler.total_steps:
                scheduler.total_steps, scheduler._schedule_phases = total_steps, phases

    def _run(self, run: Any) -> None:
        self._metrics = EpochMetrics(self._trainer)
        if self._saved:
            self._forget_restart()
            if self._saved["finished"]:
                self._autosave.announce_result()
                self._restore_state(self._saved)
                return
            self._rewind_to_epoch_start()
        run()
        self._save(self._snapshot(finished=True))
        self._autosave.close()

    def _forget_restart(self) -> None:
        self._fit_loop._combined_loader_states_to_load = []
        for loop in (self._fit_loop, self._epoch_loop, self._epoch_loop.val_loop):
            for flag in ("_restarting", "_loaded_from_state_dict", "_resuming_from_checkpoint"):
                if hasattr(loop, flag):
                    setattr(loop, flag, False)

    def _rewind_to_epoch_start(self) -> None:
        for epochs in (self._fit_loop.epoch_progress.total, self._fit_loop.epoch_progress.current):
            epochs.ready, epochs.started = epochs.ready - 1, epochs.started - 1
        # A halt in the very last validation leaves no step, and Lightning would skip that validation.
        if self._saved["validating"] and self._trainer.global_step == self._trainer.max_steps:
            self._epoch_loop.automatic_optimization.optim_progress.optimizer.step.total.completed -= 1
            self._epoch_loop.manual_optimization.optim_step_progress.total.completed -= 1

    def _begin_epoch(self, make_iterator: Any, fetcher: Any) -> Any:
        if fetcher is self._fit_loop._data_fetcher and not self._saved:
            self._epoch = Epoch(fetcher.combined_loader.flattened)
        return make_iterator(fetcher)

    def _enter_epoch(self, on_run_start: Any, fetcher: Any) -> None:
        on_run_start(fetcher)
        saved = self._saved
        if saved:
            own_random_state = random_state.capture()
            self._return_to_place(fetcher, saved)
            self._saved = {}
            self._autosave.start()
            self._restore_state({**saved, "random": saved["random"] or own_random_state})
            if saved["validating"]:
                self._epoch_loop.on_advance_end(fetcher)
        elif not self._autosave.started:
            self._autosave.start()

    def _return_to_place(self, fetcher: Any, saved: dict[str, Any]) -> None:
        loop, loaders = self._epoch_loop, fetcher.combined_loader.flattened
        loop.load_state_dict(saved["loop"])
        self._forget_restart()
        position, exact = saved["position"], saved["batching"] == self._batching()
        self._autosave.announce_resume(exact)
        if not exact:
            position = position._replace(batches=self._same_share_of_epoch(saved))
            done = loop.batch_progress.current
            done.ready = done.started = done.processed = done.completed = position.batches
        self._epoch = Epoch(loaders)
        if exact and saved["loaders"]:
            for loader, state in zip(loaders, saved["loaders"]):
                loader.load_state_dict(state)
            iter(fetcher)
        else:
            self._epoch.seek(position, lambda: iter(fetcher))
        if fetcher.length is not None:
            fetcher.fetched = loop.batch_progress.current.ready
            fetcher.done = fetcher.fetched >= fetcher.length
        # The script's on_train_epoch_start has run a second time, and may have changed a learning rate again.
        for optimizer, groups in zip(self._trainer.optimizers, saved["optimizer_settings"]):
            for group, settings in zip(optimizer.param_groups, groups):
                group.update(settings)
        if _rate_was_tuned and "in_force" in saved:
            self._optimizer_settings.in_force = saved["in_force"]
        groups = [] if self._sharded else groups_of(self._trainer.optimizers)
        self._optimizer_settings.apply_changes(saved.get("in_force"), groups, self._schedulers(), self._ranks.say)

    def _same_share_of_epoch(self, saved: dict[str, Any]) -> int:
        (ranks_before, length_before, _), (ranks, length, accumulation) = saved["batching"], self._batching()
        done = self._epoch_loop.batch_progress.current.ready
        if done == length_before and length != float("inf"):
            return int(length)
        unsized = float("inf") in (length, length_before)
        batches = int(done * ranks_before // ranks if unsized else done * length // length_before)
        return batches - batches % accumulation

    def _restore_state(self, saved: dict[str, Any]) -> None:
        self._metrics.restore(saved["metrics"])
        self._trainer.should_stop = saved["should_stop"]
        self._epoch.restore(saved["random"])

    def _advance(self, advance: Any, fetcher: Any) -> None:
        """Between two steps nothing is half done, so this is where saves are made."""
        if not fetcher.done and self._is_between_steps() and self._autosave.save_is_due():
            self._save(self._snapshot())
        before = self._epoch_loop.total_batch_idx
        self._epoch.before_batch()
        advance(fetcher)
        self._epoch.count(self._epoch_loop.total_batch_idx - before)

    def _is_between_steps(self) -> bool:
        loop = self._epoch_loop
        return not loop.restarting and (loop._accumulated_batches_reached() or loop._num_ready_batches_reached())

    def _validate(self, validate: Any) -> Any:
        if self._autosave.started and self._is_between_steps() and not self._sharded:
            # Ranks can vote after each batch only if they all have the same number of batches.
            lengths = self._ranks.gather(sum(self._epoch_loop.val_loop.max_batches))
            if len(lengths) == 1 or 0 < min(lengths) == max(lengths) < float("inf"):
                self._before_validation = self._snapshot(validating=True)
                self._checksums = checksums_of(self._trainer.lightning_module)
        try:
            return validate()
        finally:
            self._before_validation = None

    def _validation_step(self, step: Any, *args: Any, **kwargs: Any) -> Any:
        if self._before_validation and self._autosave.halt_is_due():
            snapshot, self._before_validation = self._before_validation, None
            if not any(self._ranks.gather(checksums_of(self._trainer.lightning_module) != self._checksums)):
                self._save(snapshot)
        return step(*args, **kwargs)

    def _batching(self) -> tuple[int, float, int]:
        return self._ranks.size, self._trainer.num_training_batches, self._trainer.accumulate_grad_batches

    def _snapshot(self, validating: bool = False, finished: bool = False) -> dict[str, Any]:
        trainer = self._trainer
        loaders = [] if finished else self._fit_loop._combined_loader.flattened
        resumable = all(hasattr(loader, "load_state_dict") for loader in loaders)
        return {
            "finished": finished,
            "validating": validating,
            "position": self._epoch.position,
            "loaders": [loader.state_dict() for loader in loaders] if resumable else [],
            "batching": self._batching(),
            "loop": self._epoch_loop.state_dict(),
            "should_stop": trainer.should_stop,
            "metrics": self._metrics.capture(),
            "optimizer_settings": [
                [_simple_values(group) for group in optimizer.param_groups] for optimizer in trainer.optimizers
            ],
            "in_force": self._optimizer_settings.in_force,
            "checkpointing": {
                callback.state_key: {
                    name: value
                    for name, value in vars(callback).items()
                    if name in ("dirpath", "_last_global_step_saved")
                }
                for callback in trainer.checkpoint_callbacks
            },
            "random": self._epoch.random_state(),
        }

    def _save(self, snapshot: dict[str, Any]) -> None:
        trainer = self._trainer

        def write(folder: Path) -> dict[str, Any]:
            checkpoint = trainer._checkpoint_connector.dump_checkpoint(False)
            if self._sharded:
                trainer.strategy.save_checkpoint(checkpoint, str(folder / CHECKPOINT))
            elif self._ranks.rank == 0:
                if snapshot["finished"]:
                    checkpoint.update(optimizer_states=[], lr_schedulers=[])
                dump(checkpoint, folder / CHECKPOINT)
            return snapshot

        self._autosave.save(trainer.global_step, write, snapshot["finished"])
        if self._autosave.halting:
            self._exit()

    def _exit(self) -> None:
        for logger in self._trainer.loggers:
            logger.save()
        # Lightning watches this list of the ranks that it started, and kills them all when one exits with an error.
        watched = getattr(self._trainer.strategy.launcher, "procs", [])
        children = [process for process in watched if hasattr(process, "wait")]
        watched.clear()
        self._autosave.prepare_to_exit()
        for process in children:
            process.wait()
        exit_now()


def _simple_values(values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if isinstance(value, (int, float, str))}


def _settings(trainer: Any, model: Any) -> dict[str, object]:
    folders = [getattr(callback, "dirpath", None) for callback in trainer.checkpoint_callbacks]
    return {
        **_simple_values(model.hparams),
        "trainer.folder": os.path.relpath(trainer.default_root_dir),
        # A Trainer that has run before has filled in a folder that differs between attempts.
        "trainer.checkpoints": [re.sub(r"version_\d+", "", str(folder)) for folder in folders],
        "trainer.limits": (trainer.max_epochs, trainer.max_steps),
        "trainer.seed": os.environ.get("PL_GLOBAL_SEED"),
    }


def _is_newer(checkpoint: Any, save: Save) -> bool:
    """The script's checkpoint counts only if this call wrote it after the save, and wrote all of it."""
    if save.finished or not checkpoint or not os.path.isfile(checkpoint) or os.path.getmtime(checkpoint) <= save.time:
        return False
    try:
        contents = load(Path(checkpoint))
    except Exception:
        return False
    return bool(contents["global_step"] > save.step and "optimizer_states" in contents)
