"""`export`: a network as one ONNX file, which plays by its path alone."""

from jailbreak_agents.entrants.names import input_files
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.networks.trained import TrainedPolicy
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.support.errors import require_extra
from jailbreak_env.support.files import PathLike, user_path
from jailbreak_env.support.outputs import check_outputs, write_output


def export(
    source: object,
    out: PathLike,
    *,
    network: object = None,
    allow_pickle: bool = False,
    game: str | None = None,
    history: int | None = None,
) -> None:
    """Write a network as an ONNX file, which `load` plays by its path alone.

    The file is written only if it answers as the original does, in whole games at every table size.

    Args:
        source: A run, a checkpoint, a champion that does not look ahead, or the policy of one of
            those. Or a MaskablePPO model or its zip, or a torch module that reads
            `network_inputs`.
        out: The file to write, whose name ends in ".onnx".
        network: The class of your own network, if the run trained one.
        allow_pickle: Needed for a zip, since unpickling it can run any code.
        game: For a torch module, the game that it plays. By default "one_am".
        history: For a torch module, how many events it reads. By default the module's own
            `history` attribute, or none.

    Raises:
        ValueError: The source has no network, or no graph would answer as it does.
    """
    require_extra("train", "torch")
    require_extra("onnx", "onnx", "onnxruntime")
    check_outputs(out, inputs=input_files(source))
    if user_path(out).suffix.lower() != ".onnx":
        raise ValueError(f"{out} must end in .onnx, since that is how `load` knows the file")
    from torch import nn

    from jailbreak_agents.networks.tracing import as_onnx
    from jailbreak_agents.networks.user_module import ModulePolicy

    if isinstance(source, nn.Module):
        source = ModulePolicy(source, history=history)
        source.check_game(find_spec(game or MAIN_GAME))
    elif (game, history) != (None, None):
        raise ValueError("game and history are for a bare torch module: the rest know their own")
    entrant = resolve(source, allow_pickle=allow_pickle, network=network)
    try:
        if isinstance(entrant.policy, TrainedPolicy) and entrant.policy.searches:
            raise ValueError("it looks ahead, which no graph can. champion-v1 does not")
        content = as_onnx(entrant.policy)
    except ValueError as error:
        raise ValueError(f"cannot export {entrant.name}: {error}") from error.__cause__
    write_output(out, content)
