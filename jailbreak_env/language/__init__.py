"""1 A.M. Jailbreak for language models: the prompt for a view, and the move in a reply."""

from jailbreak_env.language.prompts import PROMPT_VERSION, write_prompt
from jailbreak_env.language.replies import read_reply

__all__ = ["PROMPT_VERSION", "read_reply", "write_prompt"]
