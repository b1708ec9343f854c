"""OpenSpiel: its information-set MCTS against our greedy, for one round a game."""

import argparse

import numpy as np
from open_spiel.python.algorithms import ismcts, mcts

import jailbreak_agents
import jailbreak_env.openspiel


def main(arguments: list[str] | None = None) -> np.ndarray:
    """Returns the points of ISMCTS and of greedy in each game."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50, help="simulations for each decision")
    parser.add_argument("--deals", type=int, default=4, help="games; the seats alternate")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)

    game = jailbreak_env.openspiel.load_game(num_players=2, rounds=1)
    rng = np.random.RandomState(args.seed)
    bot = ismcts.ISMCTSBot(
        game, mcts.RandomRolloutEvaluator(1, rng), 0.3, args.steps, random_state=rng
    )
    # Left alone, the bot resamples from an unseeded source.
    bot.set_resampler(lambda state, seat: state.resample_from_infostate(seat, rng.random))
    greedy = jailbreak_agents.load("greedy", seed=args.seed)

    points = []
    for deal in range(args.deals):
        state, seat = game.new_initial_state(), deal % 2
        while not state.is_terminal():
            if state.is_chance_node():
                cards, odds = zip(*state.chance_outcomes(), strict=True)
                state.apply_action(rng.choice(cards, p=odds))
            elif state.current_player() == seat:
                state.apply_action(bot.step(state))
            else:
                state.apply_action(greedy.act(state.view(1 - seat)))
        points.append(np.roll(state.view(seat).scores, seat))
        print("ISMCTS {} points, greedy {}".format(*points[-1]))
    return np.array(points)


if __name__ == "__main__":
    print("Mean: ISMCTS {:.1f} points, greedy {:.1f}".format(*main().mean(axis=0)))
