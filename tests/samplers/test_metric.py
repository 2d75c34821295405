import jax.numpy as jnp
import numpy as np
import pytest

from floraljax.samplers.metric import Preconditioner, no_moments, refit, update_moments

pytestmark = pytest.mark.usefixtures("x64")


def moments(current, vectors):
    return update_moments(no_moments(current), jnp.asarray(vectors), False)


@pytest.mark.parametrize("dim", [3, 100])
def test_moments_merge_and_forget(dim):
    rows = np.random.default_rng(0).normal(size=(50, dim)) + np.arange(50)[:, None]
    first = moments(Preconditioner.from_sd(jnp.ones(dim)), rows[:20])
    for remember, used in [(True, rows), (False, rows[20:])]:
        found = update_moments(first, jnp.asarray(rows[20:]), remember)
        np.testing.assert_allclose(found.mean, used.mean(axis=0))
        np.testing.assert_allclose(
            found.m2 / found.count, np.cov(used.T, ddof=0) if dim == 3 else used.var(axis=0)
        )


def test_a_normal_is_learned_from_draws_that_do_not_follow_it():
    covariance = np.array([[4, 1.8, 0], [1.8, 1, 0], [0, 0, 0.1]])
    positions = np.random.default_rng(0).uniform(3, 6, size=(20_000, 3))
    current, gradients = Preconditioner.from_sd(jnp.ones(3)), -positions @ np.linalg.inv(covariance)
    found = refit(current, moments(current, positions), moments(current, gradients))
    np.testing.assert_allclose(found.factor @ found.factor.T, covariance, atol=0.01)
    np.testing.assert_allclose(found.inverse @ found.factor, np.eye(3), atol=1e-12)


def test_unusable_draws_leave_the_metric_alone():
    current = Preconditioner.from_sd(jnp.arange(1.0, 4.0))
    broken = moments(current, np.full((20_000, 3), np.nan))
    np.testing.assert_array_equal(refit(current, broken, broken), current)
