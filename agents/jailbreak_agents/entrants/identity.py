"""A policy's identity is its digest. Nothing is recognised by its name or by how it plays."""

from jailbreak_agents.legacy import baseline_digest
from jailbreak_env.engine.policy import Baseline, FunctionPolicy

UNCHANGED = "unchanged"  # in a digest's place: the user's word that a policy is as it was


def stated_digest(policy: object) -> str | None:
    """The `digest` text of a function, an object, or the object's own class.

    An inherited one does not count, since it cannot cover what the subclass changes.
    """
    if type(policy) is Baseline:
        return baseline_digest(policy.name)
    owner = policy.function if isinstance(policy, FunctionPolicy) else policy
    if "digest" not in getattr(owner, "__dict__", ()) and "digest" not in vars(type(owner)):
        return None
    digest = getattr(owner, "digest", None)
    return digest if isinstance(digest, str) and digest else None


def check_unchanged(name: str, stored: str | None, digest: str | None, is_vouched: bool) -> None:
    """Refuse to resume with a policy unless it is known to be the one that began the work.

    Args:
        name: what to call it in the refusal.
        stored: its digest when the work began.
        digest: its digest now.
        is_vouched: whether the user has said that it is unchanged.
    """
    if is_vouched or (digest is not None and digest == stored):
        return
    if digest is not None and stored not in (None, UNCHANGED):
        raise ValueError(
            f"{name} has changed: its digest was {str(stored)[:16]}, and is now {digest[:16]}"
        )
    raise ValueError(
        f"nothing shows that {name} is unchanged, since it "
        f"{'has no digest' if digest is None else 'had no digest when this began'}. "
        f"If it is, vouch for it: add @digest={UNCHANGED} to its name, "
        f'or in Python set its digest = "{UNCHANGED}"'
    )
