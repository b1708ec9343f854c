from jailbreak_experiments.human import play as play
