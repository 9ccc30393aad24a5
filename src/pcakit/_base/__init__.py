"""What every package needs, and none of it particular to PCA."""

from pcakit._base.checks import choice, count_or_share, flag, number, probability, whole_number
from pcakit._base.errors import AccuracyWarning, DataWarning, InputError, NoRowsError, needs_extra, warn
from pcakit._base.memory import DEFAULT_MEMORY, cached_rows, check_fits_in_memory, memory_budget
from pcakit._base.message import Message, option, option_name, option_value
from pcakit._base.threads import Workers, default_threads, using_threads
from pcakit._base.types import COLUMNS, ROWS, Array, Axis, Floats, Positions, other
from pcakit._base.wording import counted, in_bytes, listed, natural_order, printable, some
