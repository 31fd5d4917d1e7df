"""Bayesian linear regression with the priors of Pansuwan et al., which are mostly brms's own."""

import logging
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special, stats

CHAINS, DRAWS = 4, 2500
_TUNING = 500
_FREEDOM = 3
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
        ends = np.log([residual / np.sqrt(count) / 10, 1000 * self.scores.std()])
        log_sigma, step = np.linspace(*ends, 5000, retstep=True)
        sigma = np.exp(log_sigma)
        nodes, weights = special.roots_hermitenorm(40)
        intercepts = mean + np.outer(sigma, nodes) / np.sqrt(count)
        near_mean = stats.t.pdf(intercepts, _FREEDOM, self.location, self.scale) @ weights
        terms = (
            stats.norm.logpdf(along, 0, np.hypot(sigma[:, None], prior_sd * lengths)).sum(axis=1),
            (count - 1 - len(along)) * stats.norm.logpdf(0, 0, sigma) - (residual / sigma) ** 2 / 2,
            np.log(near_mean / weights.sum() / np.sqrt(count)),
            np.log(2) + stats.t.logpdf(sigma, _FREEDOM, 0, self.scale) + log_sigma,
        )
        return float(special.logsumexp(sum(terms)) + np.log(step))

    def sample(self, prior_sd: float) -> Posterior:
        logging.getLogger("pytensor").setLevel(logging.ERROR)  # it asks for a C compiler
        with warnings.catch_warnings(action="ignore"):
            import arviz
            import bambi
            import pytensor

            logging.getLogger("pymc").setLevel(logging.ERROR)
            # A formula is code, so users' column names stay out of it.
            names = [f"x{index}" for index in range(self.design.shape[1])]
            data = pd.DataFrame(self._centred, columns=names).assign(y=self.scores)
            priors = {
                "common": bambi.Prior("Normal", mu=0, sigma=prior_sd),
                "Intercept": bambi.Prior(
                    "StudentT", nu=_FREEDOM, mu=self.location, sigma=self.scale
                ),
                "sigma": bambi.Prior("HalfStudentT", nu=_FREEDOM, sigma=self.scale),
            }
            with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):
                model = bambi.Model(f"y ~ {' + '.join(names)}", data, priors=priors)
                model.build()
                prior = model.prior_predictive(_REPLICATES, random_seed=0)
                # Numba needs no C compiler, without which PyTensor's default is 60 times slower.
                with pytensor.config.change_flags(mode="NUMBA"):
                    fit = model.fit(
                        DRAWS,
                        _TUNING,
                        chains=CHAINS,
                        cores=1,
                        init="jitter+adapt_full",  # the stages' coefficients are correlated
                        random_seed=0,
                        progressbar=False,
                        compute_convergence_checks=False,
                    )
                thinned = fit.sel(draw=slice(None, None, CHAINS * DRAWS // _REPLICATES))
                model.predict(thinned, kind="response", random_seed=0)
            checks = arviz.summary(
                fit, [*names, "Intercept", "sigma"], kind="diagnostics", round_to="none"
            )
        replicates = {"Prior": prior.prior_predictive, "Posterior": thinned.posterior_predictive}
        return Posterior(
            np.column_stack([fit.posterior[name].to_numpy().ravel() for name in names]),
            pd.DataFrame(
                {"term": [*self.design, "Intercept", "Sigma"], "rhat": checks.r_hat.to_numpy()}
                | {key: checks[key].to_numpy() for key in ("ess_bulk", "ess_tail")}
            ),
            int(fit.sample_stats.diverging.sum()),
            {key: draws.y.to_numpy().reshape(-1, len(data)) for key, draws in replicates.items()},
        )
