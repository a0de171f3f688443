"""Speed baseline: Taxi Q-learning as one JAX scan. Prints steps per CPU second."""

import time

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

STEPS = 2_000_000
taxi = gymnasium.make("Taxi-v4").unwrapped
AFTER, REWARD, DONE = (
    jnp.array([[taxi.P[s][a][0][i] for a in range(6)] for s in range(500)]) for i in (1, 2, 3)
)
STARTS = jnp.array(np.flatnonzero(taxi.initial_state_distrib))


def step(carry, u):
    q, state, age, epsilon = carry
    action = jnp.where(u[0] < epsilon, (u[1] * 6).astype(int), q[state].argmax())
    after, done = AFTER[state, action], DONE[state, action]
    q = q.at[state, action].add(
        0.4 * (REWARD[state, action] + 0.9 * (1 - done) * q[after].max() - q[state, action])
    )
    ended = done | (age == 199)
    state = jnp.where(ended, STARTS[(u[2] * len(STARTS)).astype(int)], after)
    return (q, state, jnp.where(ended, 0, age + 1), jnp.where(ended, epsilon * 0.99, epsilon)), None


def train(key):
    return jax.lax.scan(
        step, (jnp.zeros((500, 6)), STARTS[0], 0, 1.0), jax.random.uniform(key, (STEPS, 3))
    )[0][0]


if __name__ == "__main__":
    key = jax.random.PRNGKey(0)
    compiled = jax.jit(train).lower(key).compile()
    began = time.process_time()
    jax.block_until_ready(compiled(key))
    print(round(STEPS / (time.process_time() - began)))
