"""An Optuna search over learning rate, weight decay and Tversky alpha, judged on validation."""

from collections.abc import Callable
from pathlib import Path

import optuna

from qp_tangle.progress import Progress, prefixed
from qp_tangle.training.networks.architectures import Segmenter
from qp_tangle.training.networks.devices import Worker
from qp_tangle.training.networks.fit import Epoch, Objective, best_epoch, fit
from qp_tangle.training.recipes import SegmenterRecipe

_TRIAL_SHARE = 0.25
"""Of the recipe's steps."""
_TRIAL_EPOCHS = 4


def search(
    build: Callable[[], Segmenter],
    objective_of: Callable[[SegmenterRecipe], Objective],
    recipe: SegmenterRecipe,
    trials: int,
    seed: int,
    worker: Worker,
    folder: Path,
    progress: Progress,
) -> SegmenterRecipe:
    """The recipe with the best values found. A trial that lags the median is stopped early.

    The sampler is seeded and each trial has a checkpoint, so a rerun replays finished trials.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    steps = max(_TRIAL_EPOCHS, round(recipe.steps * _TRIAL_SHARE))
    short = {"steps": steps, "epoch_steps": -(-steps // _TRIAL_EPOCHS)}

    def score(trial: optuna.Trial) -> float:
        rate = recipe.learning_rate
        values = {
            "learning_rate": trial.suggest_float("learning_rate", rate / 5, rate * 5, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 1e-4, 0.2, log=True),
            "alpha": trial.suggest_float("alpha", 0.1, 0.9),
        }

        def report(history: list[Epoch]) -> None:
            trial.report(history[-1].score, len(history))
            if trial.should_prune():
                raise optuna.TrialPruned

        tried = recipe.model_copy(update=short | values)
        history = fit(
            build(),
            objective_of(tried),
            tried,
            worker,
            folder / f"trial-{trial.number}.pt",
            prefixed(progress, f"Trial {trial.number + 1} of {trials}"),
            report,
        )
        return best_epoch(history).score

    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=5),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=2),
    )
    study.enqueue_trial(recipe.model_dump(include={"learning_rate", "weight_decay", "alpha"}))
    study.optimize(score, trials)
    return recipe.model_copy(update=study.best_params)
