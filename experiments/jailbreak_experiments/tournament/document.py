"""Until `display` has its own name for this."""

from typing import Any

Document = dict[str, Any]
