from ortlite import *  # noqa: F403
from ortlite._errors import *  # noqa: F403
from ortlite._weight_quantizers import __getattr__ as __getattr__
