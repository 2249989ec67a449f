from ortlite import *  # noqa: F403
from ortlite._errors import *  # noqa: F403
