"""Bayesian linear regression with the priors of Pansuwan et al., which are mostly brms's own."""

import logging
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special, stats

CHAINS, DRAWS = 4, 2000
_TUNING = 400
_DEGREES_OF_FREEDOM = 3
_REPLICATES = 500


@dataclass(frozen=True)
class Posterior:
    coefficients: np.ndarray
    """Shape (draws, terms)."""
    convergence: pd.DataFrame
    """R-hat and effective sample sizes of each term, the intercept and sigma."""
    divergences: int
    replicates: dict[str, np.ndarray]
    """Scores drawn from the prior and from the posterior, each of shape (draws, cases)."""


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
        """The log of the marginal likelihood, which samplers do not give.

        The coefficients integrate in closed form along the design's singular vectors, and the
        intercept and sigma by quadrature. A Bayes factor therefore has no sampling noise.
        """
        count, mean = len(self.scores), self.scores.mean()
        basis, lengths, _ = np.linalg.svd(self._centred, full_matrices=False)
        along = basis.T @ self.scores
        residual = np.linalg.norm(self.scores - mean - basis @ along)
        lowest, highest = np.log([residual / np.sqrt(count) / 10, 100 * self.scores.std()])
        log_sigma, step = np.linspace(lowest, highest, int(200 * np.sqrt(count)), retstep=True)
        sigma = np.exp(log_sigma)
        nodes, weights = special.roots_hermitenorm(40)
        intercepts = mean + np.outer(sigma, nodes) / np.sqrt(count)
        near_mean = (
            stats.t.pdf(intercepts, _DEGREES_OF_FREEDOM, self.location, self.scale) @ weights
        )
        terms = (
            stats.norm.logpdf(along, 0, np.hypot(sigma[:, None], prior_sd * lengths)).sum(axis=1),
            (count - 1 - len(along)) * stats.norm.logpdf(0, 0, sigma) - (residual / sigma) ** 2 / 2,
            np.log(near_mean / weights.sum() / np.sqrt(count)),
            np.log(2) + stats.t.logpdf(sigma, _DEGREES_OF_FREEDOM, 0, self.scale) + log_sigma,
        )
        return float(special.logsumexp(sum(terms)) + np.log(step))

    def sample(self, prior_sd: float) -> Posterior:
        """Sample on axes along which the posterior is round, whatever the columns' units.

        The prior is the same in every direction, so turning the axes leaves the model as it is.
        """
        _, lengths, rotation = np.linalg.svd(self._centred, full_matrices=False)
        widths = 1 / np.hypot(lengths / self.scale, 1 / prior_sd)
        axes = rotation.T * widths
        with warnings.catch_warnings(action="ignore"):  # these libraries announce their plans
            draws, divergences, replicates = _sample(
                (self.scores - self.location) / self.scale,
                self._centred @ axes / self.scale,
                prior_sd / widths,
            )
            import arviz

            coefficients = draws[..., :-2] @ axes.T
            checks = arviz.summary(
                {"term": np.dstack([coefficients, draws[..., -2:]])},
                kind="diagnostics",
                round_to="none",
            )
        checks = checks.assign(term=[*self.design, "Intercept", "Sigma"], rhat=checks.r_hat)
        return Posterior(
            coefficients.reshape(-1, len(widths)),
            checks[["term", "rhat", "ess_bulk", "ess_tail"]],
            divergences,
            {name: self.location + self.scale * scores for name, scores in replicates.items()},
        )


def _sample(
    scores: np.ndarray, design: np.ndarray, prior_sds: np.ndarray
) -> tuple[np.ndarray, int, dict[str, np.ndarray]]:
    """Draws of shape (chains, draws, terms + 2), the divergences, and the predictive draws.

    With standard scores and one term for the whole design, every cohort's model has the same form,
    so the code that is compiled for the first serves for the rest.
    """
    logging.getLogger("pytensor").setLevel(logging.ERROR)  # it asks for a C compiler
    import bambi
    import pytensor

    logging.getLogger("pymc").setLevel(logging.ERROR)
    priors = {
        "common": bambi.Prior("Normal", mu=0, sigma=prior_sds.squeeze()),
        "Intercept": bambi.Prior("StudentT", nu=_DEGREES_OF_FREEDOM, mu=0, sigma=1),
        "sigma": bambi.Prior("HalfStudentT", nu=_DEGREES_OF_FREEDOM, sigma=1),
    }
    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):
        model = bambi.Model(
            "y ~ I(x)",
            pd.DataFrame({"y": scores}),
            priors=priors,
            center_predictors=False,
            extra_namespace={"x": design.squeeze()},
        )
        model.build()
        prior = model.prior_predictive(_REPLICATES, random_seed=0)
        # Without a C compiler, PyTensor's default is many times slower. Numba needs none.
        with pytensor.config.change_flags(mode="NUMBA"):
            fit = model.fit(
                DRAWS,
                _TUNING,
                chains=CHAINS,
                cores=1,
                random_seed=0,
                progressbar=False,
                compute_convergence_checks=False,
            )
        thinned = fit.sel(draw=slice(None, None, CHAINS * DRAWS // _REPLICATES))
        model.predict(thinned, kind="response", random_seed=0)
    replicates = {"Prior": prior.prior_predictive, "Posterior": thinned.posterior_predictive}
    return (
        np.dstack([fit.posterior[name] for name in ("I(x)", "Intercept", "sigma")]),
        int(fit.sample_stats.diverging.sum()),
        {name: drawn.y.to_numpy().reshape(-1, len(scores)) for name, drawn in replicates.items()},
    )
