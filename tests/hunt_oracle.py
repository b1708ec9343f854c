"""Hunt in plain lists and strings, written from the rules page. It shares no code with the game."""

RANKS = ["2", "3", "4", "5", "6", "7", "8", "9", "10", "J", "Q", "K", "A"]
PACK = [rank + suit for rank in RANKS for suit in "CDHS"]


def rank(card):
    return RANKS.index(card[:-1])


def points(cards):
    return sum(
        1 + 3 * card.endswith("D") + 2 * (card in ("AD", "AH")) + 4 * (card[:-1] == "2")
        for card in cards
    )


class Oracle:
    """Plays from a record's deals: the first one, then the reserve after each red jack."""

    def __init__(self, deals):
        first, *self.shuffles = deals
        self.hands, self.reserve = list(first["hands"]), list(first["reserve"])
        self.players = len(self.hands)
        self.prisons = [[] for _ in self.hands]
        self.pot, self.out, self.hunters = {}, [], []
        self.opener, self.waiting = 0, self.seats_from(0)
        self.events = set()

    def seats_from(self, first):
        return [(first + steps) % self.players for steps in range(self.players)]

    def step(self, move):
        seat = self.waiting.pop(0)
        if move == "hunt":
            card, self.hands[seat] = self.hands[seat], None
            self.hunters.append(seat)
            if card in ("JD", "JH"):
                self.red_jack(seat, card)
            else:
                self.pot[seat] = card
                if card in ("AD", "AH"):
                    self.red_ace(seat)
        if not self.waiting:
            self.end_hunt()

    def red_jack(self, seat, card):
        shuffled = self.shuffles.pop(0)["reserve"]
        assert sorted(shuffled) == sorted(self.reserve + self.prisons[seat])
        self.reserve, self.prisons[seat] = list(shuffled), [card]
        self.events.add("red jack")

    def red_ace(self, seat):
        own, others = self.prisons[seat], [self.prisons[s] for s in self.seats_from(seat)[1:]]
        if len(own) > 12:
            self.events.add("gave")
            for _ in range(len(own) // 2):
                others[0].append(own.pop())
                others.append(others.pop(0))
        else:
            while len(own) < 12 and any(others):
                self.events.add("took")
                if others[0]:
                    own.append(others[0].pop())
                others.append(others.pop(0))

    def end_hunt(self):
        if self.pot:
            pile = list(self.pot.values())
            tied = highest({s: 99 if c in ("AC", "AS") else rank(c) for s, c in self.pot.items()})
            while len(tied) > 1:
                if len(self.reserve) < len(tied):
                    self.events.add("short tie")
                    break
                self.events.add("tie")
                drawn = {seat: self.reserve.pop(0) for seat in tied}
                pile += drawn.values()
                tied = highest({seat: rank(card) for seat, card in drawn.items()})
            self.opener = tied[0]
            self.prisons[self.opener] += pile
        else:
            self.opener = (self.opener + 1) % self.players
        if not self.hunters:
            self.events.add("all passed")
            self.out.append(self.reserve.pop(0))
        for seat in self.hunters:
            if self.reserve:
                self.hands[seat] = self.reserve.pop(0)
        self.pot, self.hunters = {}, []
        self.waiting = self.seats_from(self.opener) if self.reserve else []

    def table(self):
        """As much of a position as the rules decide."""
        table = {
            "hands": self.hands,
            "reserve": self.reserve,
            "prisons": self.prisons,
            "pot": [self.pot.get(seat) for seat in range(self.players)],
            "out": self.out,
            "phase": "turn" if self.waiting else "over",
        }
        return table | ({"to_move": self.waiting[0], "opener": self.opener} if self.waiting else {})


def highest(values):
    return [seat for seat, value in values.items() if value == max(values.values())]
