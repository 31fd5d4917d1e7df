"""Bayesian linear regression with the priors of Pansuwan et al., which are mostly brms's own.

Given sigma, the coefficients are normal in closed form. Sigma and the intercept are integrated on
a grid. So the marginal likelihood has no sampling noise, and draws are independent, with no chain.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

DRAWS = 100_000
_FREEDOM = 3
_REPLICATES = 500
_NODES, _WEIGHTS = special.roots_hermitenorm(40)


class _Grid(NamedTuple):
    sigmas: np.ndarray
    intercepts: np.ndarray
    """Shape (sigmas, nodes)."""
    weights: np.ndarray
    """Of the intercepts, in proportion to their posterior for each sigma."""
    log_mass: np.ndarray
    """The part of each sigma's log posterior mass that the coefficients' prior leaves alone."""


@dataclass(frozen=True)
class Regression:
    """Normal priors on the coefficients, and Student's t on sigma and the centred intercept."""

    scores: np.ndarray
    design: pd.DataFrame
    """A column per term."""

    @cached_property
    def _centred(self) -> np.ndarray:
        return (self.design - self.design.mean()).to_numpy(float)

    @property
    def location(self) -> float:
        return float(np.median(self.scores))

    @property
    def scale(self) -> float:
        return float(stats.median_abs_deviation(self.scores, scale="normal") or self.scores.std())

    def is_estimable(self) -> bool:
        """Whether no term follows from the others, and the scores do not follow from the terms."""
        columns = np.column_stack([self._centred, self.scores - self.scores.mean()])
        sizes = np.linalg.norm(columns, axis=0)
        return sizes.all() and np.linalg.matrix_rank(columns / sizes, 1e-8) == len(sizes)

    def log_evidence(self, prior_sd: float) -> float:
        """The log of the marginal likelihood."""
        return float(special.logsumexp(self._log_mass(prior_sd)))

    def sample(self, prior_sds: float | np.ndarray, count: int = DRAWS) -> np.ndarray:
        """Coefficients from the posterior, of shape (count, terms). Each may have its own prior."""
        return self._draw(np.random.default_rng(0), prior_sds, count)[1]

    def replicates(self, prior_sd: float) -> dict[str, np.ndarray]:
        """Scores drawn from the prior and from the posterior, each of shape (draws, cases)."""
        rng, grid = np.random.default_rng(0), self._grid

        def scores(intercepts: np.ndarray, slopes: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
            return rng.normal(intercepts[:, None] + slopes @ self._centred.T, sigmas[:, None])

        offsets, sigmas = self.scale * rng.standard_t(_FREEDOM, (2, _REPLICATES))
        slopes = rng.normal(0, prior_sd, (_REPLICATES, self.design.shape[1]))
        prior = scores(self.location + offsets, slopes, abs(sigmas))
        at, slopes = self._draw(rng, prior_sd, _REPLICATES)
        intercepts = [rng.choice(grid.intercepts[i], p=_shares(grid.weights[i])) for i in at]
        return {"Prior": prior, "Posterior": scores(np.array(intercepts), slopes, grid.sigmas[at])}

    @cached_property
    def _grid(self) -> _Grid:
        (count, terms), mean = self.design.shape, self.scores.mean()
        basis = self._axes(1)[0]
        residual = np.linalg.norm(self.scores - mean - basis @ (basis.T @ self.scores))
        least, most = np.log([residual / np.sqrt(count) / 10, 100 * self.scores.std()])
        log_sigmas, step = np.linspace(least, most, int(200 * np.sqrt(count)), retstep=True)
        sigmas = np.exp(log_sigmas)
        intercepts = mean + np.outer(sigmas, _NODES) / np.sqrt(count)
        weights = stats.t.pdf(intercepts, _FREEDOM, self.location, self.scale) * _shares(_WEIGHTS)
        parts = (
            (count - 1 - terms) * stats.norm.logpdf(0, 0, sigmas) - (residual / sigmas) ** 2 / 2,
            np.log(weights.sum(axis=1) / np.sqrt(count)),
            np.log(2 * step) + stats.t.logpdf(sigmas, _FREEDOM, 0, self.scale) + log_sigmas,
        )
        return _Grid(sigmas, intercepts, weights, np.sum(parts, axis=0))

    def _axes(self, prior_sds: float | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Along the design's singular vectors, in units of the prior, terms are independent."""
        return np.linalg.svd(self._centred * prior_sds, full_matrices=False)

    def _log_mass(self, prior_sds: float | np.ndarray) -> np.ndarray:
        basis, lengths, _ = self._axes(prior_sds)
        spreads = np.hypot(self._grid.sigmas[:, None], lengths)
        return self._grid.log_mass + stats.norm.logpdf(self.scores @ basis, 0, spreads).sum(axis=1)

    def _draw(
        self, rng: np.random.Generator, prior_sds: float | np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's index into the grid's sigmas, and its coefficients."""
        basis, lengths, turn = self._axes(prior_sds)
        at = rng.choice(len(self._grid.sigmas), count, p=special.softmax(self._log_mass(prior_sds)))
        sigmas = self._grid.sigmas[at, None]
        spreads = np.hypot(sigmas, lengths)
        along = rng.normal(lengths * (self.scores @ basis) / spreads**2, sigmas / spreads)
        return at, along @ turn * prior_sds


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()
