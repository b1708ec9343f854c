"""Makes a game known to `gymnasium.make`, `gymnasium.make_vec` and `pettingzoo.make`."""

import gymnasium
import pettingzoo


def register(env_id: str, game: str) -> None:
    # The environment checks call order itself, and wrappers would hide `action_masks`.
    gymnasium.register(
        env_id,
        entry_point="jailbreak_env.adapters.gym_env:SoloEnv",
        vector_entry_point="jailbreak_env.adapters.vector:SoloVectorEnv",
        order_enforce=False,
        disable_env_checker=True,
        kwargs={"game": game},
    )
    pettingzoo.register("aec", env_id, "jailbreak_env.adapters.aec:env", kwargs={"game": game})
