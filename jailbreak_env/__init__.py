from jailbreak_env.adapters.batch import Batch
from jailbreak_env.one_am.game import Game, View
