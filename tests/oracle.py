"""1 A.M. Jailbreak written as naively as possible, to check the compiled rules against.

It works from the rules in words, on lists of cards and names of moves, and shares no code with
the package. It does not shuffle: each round's deal is handed to it.
"""

VALUES = range(1, 9)
SETS = [[value] * size for size in range(1, 17) for value in VALUES]
RUNS = [list(range(low, low + length)) for length in range(2, 9) for low in range(1, 10 - length)]
NAMES = [
    *("play " + " ".join(map(str, group)) for group in SETS + RUNS),
    "pass",
    *(f"shoot {value}" for value in VALUES),
    "draw deck",
    *(f"draw {value}" for value in VALUES),
    "draw leader",
    "stop",
]


def is_group(values):
    values = sorted(values)
    return len(set(values)) == 1 or values == list(range(values[0], values[0] + len(values)))


def cards_for(values, hand):
    """The cards that `hand` spends to declare `values`, or None if it cannot."""
    left, spent = list(hand), []
    for value in values:
        card = value if value in left else "L"
        if card not in left:
            return None
        left.remove(card)
        spent.append(card)
    return spent


class Oracle:
    def __init__(
        self,
        num_players=4,
        rounds=3,
        cell_size=5,
        highest_value=8,
        escapes_to_end=None,
        pass_on_empty_tunnel=False,
        opener="rotate",
        **pack_options,
    ):
        self.seats = range(num_players)
        self.rounds = rounds
        self.opener = opener
        self.cell_size = cell_size
        self.highest_value = highest_value
        self.escapes_to_end = escapes_to_end or (1 if num_players <= 3 else 2)
        self.pass_on_empty_tunnel = pass_on_empty_tunnel
        self.scores = [0] * num_players
        self.round = 0
        self.endings = []
        self.needs_deal = True

    @property
    def is_over(self):
        return len(self.endings) == self.rounds

    def deal(self, hands, cell, deck):
        self.hands = [list(hand) for hand in hands]
        self.cell, self.deck = list(cell), list(deck)
        self.tunnel, self.played = [], []
        self.known = [[] for _ in self.seats]
        in_turn = [(self.round + step) % len(self.seats) for step in self.seats]
        sign = {"rotate": 0, "most_points": -1, "fewest_points": 1}[self.opener]
        self.to_move = self.opened_by = min(in_turn, key=lambda seat: sign * self.scores[seat])
        self.round += 1
        self.needs_deal = False
        self.begin_turn()

    def begin_turn(self):
        self.has_shot = False
        self.draws = []  # what is left of this turn's draws, each "must" or "may"

    def legal_moves(self):
        if self.is_over:
            return set()
        if self.draws:
            moves = {"draw leader" if card == "L" else f"draw {card}" for card in self.cell}
            if self.deck:
                moves.add("draw deck")
            if self.draws[0] == "may":
                moves.add("stop")
            return moves
        hand, n = self.hands[self.to_move], len(self.tunnel)
        sizes = (n - 1, n, n + 1) if self.tunnel else (1, 2, 3)
        moves = {
            "play " + " ".join(map(str, group))
            for group in SETS + RUNS
            if len(group) in sizes and max(group) <= self.highest_value and cards_for(group, hand)
        }
        if self.tunnel or self.pass_on_empty_tunnel:
            moves.add("pass")
        if self.tunnel and not self.has_shot:
            for value in range(1, self.highest_value + 1):
                if is_group([*self.tunnel, value]) and cards_for([value], hand):
                    moves.add(f"shoot {value}")
        return moves

    def step(self, move):
        verb, *words = move.split()
        hand = self.hands[self.to_move]
        if verb in ("play", "shoot"):
            values = [int(word) for word in words]
            for card in cards_for(values, hand):
                hand.remove(card)
                self.played.append(card)
                if card in self.known[self.to_move]:
                    self.known[self.to_move].remove(card)
            if verb == "shoot":
                self.tunnel, self.has_shot = sorted(self.tunnel + values), True
            else:
                self.tunnel, self.draws = values, ["must", "may"]
            if not hand:
                self.escape()
        elif verb == "pass":
            self.tunnel, self.draws = [], ["must", "must"]
        elif verb == "stop":
            self.finish_turn()
        else:
            if words == ["deck"]:
                hand.append(self.deck.pop(0))
            else:
                card = "L" if words == ["leader"] else int(words[0])
                self.cell.remove(card)
                hand.append(card)
                self.known[self.to_move].append(card)
            self.draws.pop(0)
            if not self.draws or not (self.deck or self.cell):
                self.finish_turn()

    def escape(self):
        if sum(not hand for hand in self.hands) >= self.escapes_to_end:
            self.end_round("escape")
        else:
            self.next_player()

    def finish_turn(self):
        while self.deck and len(self.cell) < self.cell_size:
            self.cell.append(self.deck.pop(0))
        if self.deck:
            self.next_player()
        else:
            self.end_round("daybreak")

    def next_player(self):
        self.to_move = (self.to_move + 1) % len(self.seats)
        while not self.hands[self.to_move]:
            self.to_move = (self.to_move + 1) % len(self.seats)
        self.begin_turn()

    def end_round(self, ending):
        for seat in self.seats:
            self.scores[seat] += len(self.hands[seat])
        self.endings.append(ending)
        self.needs_deal = not self.is_over
