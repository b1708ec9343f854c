"""The network of `champion-v2` in torch: what its kernels compute, with gradients."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from champion_v2.games import RIVAL
from jailbreak_agents.ladder.foresight.features import ENDING, SIZES_WIDTH, TABLE_SIZE
from jailbreak_agents.ladder.foresight.outlook import BYTE, GLANCE, OUTLOOK, PATTERNS, UNITS
from jailbreak_agents.ladder.foresight.solitaire import (
    OUTCOMES,
    SIZES,
    WANTED,
    solitaire,
)
from jailbreak_agents.networks.modules import linears
from jailbreak_env.kernels.vectors import Layout
from jailbreak_env.one_am.state import (
    CARDS,
    LEADER,
    VALUES,
)

LOSSES = {  # and their weights. "taught" is weighed by the command
    "value": 1,  # the worth against the λ-return
    "hindsight": 1,  # the same on the tunnel that did come, which has half the noise
    "tunnel": 0.25,  # this and the next: foreseeing that tunnel
    "shots": 0.2,
    "rival": 1,  # guessing the next player's hand, which only shapes the hidden layers
    "scout": 0.3,
    "active": 0.07,  # the kernels skip units that are zero
}


class Network(nn.Module):
    """Its layers have the names that `foresight.turn` reads."""

    def __init__(self) -> None:
        super().__init__()
        trunk, layers = 128, (256, 128)
        self.trunk = linears([TABLE_SIZE, trunk], 1)
        self.context = linears([trunk, layers[0]], 0.5)
        self.outlook = linears([ENDING.size, *layers, OUTLOOK.size], 0.05)
        self.scout_context = linears([trunk, 64], 0.5)
        self.scout = linears([SIZES_WIDTH, 64, GLANCE.size], 0.05)
        self.rival = linears([layers[-1], RIVAL], 0.05)
        self.patterns = nn.Parameter(torch.randn(PATTERNS, UNITS) / 10)

    def forward(self, turns: dict[str, Tensor]) -> dict[str, Tensor]:
        """Each loss, and the `worth` of the endings."""
        hidden, ending = self.trunk[0](turns["table"]).relu(), turns["ending"]
        first = (self.outlook[0](ending) + self.context[0](hidden)).relu()
        second = self.outlook[1](first).relu()
        out = fields(self.outlook[2](second), OUTLOOK)
        glanced = self.scout[0](ending[:, :SIZES_WIDTH]) + self.scout_context[0](hidden)
        glance = fields(self.scout[1](glanced.relu()), GLANCE)

        rows, tunnel = turns["rows"], turns["tunnel"]
        bytes_ = torch.from_numpy(solitaire()).index_select(0, rows.clamp(min=0).flatten())
        bytes_ = bytes_.view(len(rows), CARDS + 1, -1)
        whole = bytes_[:, CARDS, : SIZES * OUTCOMES]
        shot = bytes_[:, :CARDS, OUTCOMES:WANTED] | ((rows[:, :CARDS, None] < 0) * 255).byte()
        shot[:, LEADER, :OUTCOMES] = 255
        plain = torch.minimum(whole, shot[:, LEADER])
        gains = plain[:, None] - torch.minimum(plain[:, None], shot[:, :VALUES])
        prices = out["prices"].flatten(1) * BYTE
        each = torch.eye(SIZES).repeat_interleave(OUTCOMES, 0)  # sums the outcomes of each tunnel
        gains, plain = (gains * prices[:, None]) @ each, (plain * prices) @ each

        patterns = functional.embedding_bag(turns["patterns"], self.patterns, mode="sum")
        units = (out["biases"] + patterns).relu()
        wanted = bytes_[:, CARDS, WANTED : WANTED + VALUES] * BYTE
        kept = turns["hand"][:, :VALUES].clamp(max=2) * (rows[:, :VALUES] >= 0) / 4
        rest = dot(units, out["gates"]) + dot(wanted, out["wanted"]) + dot(kept, out["kept"])
        taken = dot(turns["taken"], out["taken"])

        def on_each_tunnel(shots: Tensor) -> Tensor:
            worth = plain - (gains * shots).sum(1) + out["bases"] + rest[:, None]
            return torch.cat([worth, out["base"]], 1) + taken[:, None]

        log_chances = functional.pad(out["tunnel"], (0, 1)).log_softmax(1)
        worth = dot(log_chances.exp(), on_each_tunnel(out["shots"].detach()))
        hindsight = on_each_tunnel(turns["shots"][..., None]).gather(1, tunnel[:, None])[:, 0]
        foreseen = out["shots"][torch.arange(len(rows)), :, tunnel.clamp(max=SIZES - 1)]
        rough = dot(whole * BYTE, glance["prices"].flatten(1)) + glance["base"][:, 0]
        rough = rough + dot(ending[:, ENDING.slices["shots"]], glance["shots"])
        rough = rough + turns["hand"][:, LEADER] * glance["leaders"][:, 0]
        return {
            "worth": worth,
            "value": (worth - turns["target"]).square().mean(),
            "taught": (worth - turns["taught"]).nan_to_num().square().mean(),
            "hindsight": (hindsight - turns["target"]).square().mean(),
            "tunnel": functional.nll_loss(log_chances, tunnel),
            "shots": ((foreseen - turns["shots"]).square().sum(1) * (tunnel < SIZES)).mean(),
            "rival": (self.rival[0](second) - turns["rival"]).square().mean(),
            "scout": (rough - worth.detach()).square().mean(),
            "active": first.mean() + second.mean() + hidden.mean(),
        }


def fields(outputs: Tensor, layout: Layout) -> dict[str, Tensor]:
    parts = outputs.split([each.stop - each.start for each in layout.slices.values()], dim=1)
    return {
        name: part.unflatten(1, layout.dtype[name].shape)
        for name, part in zip(layout.slices, parts, strict=True)
    }


def dot(one: Tensor, other: Tensor) -> Tensor:
    return (one * other).sum(1)
