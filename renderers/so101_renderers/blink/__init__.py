"""blink: the tables of instances and views that a simulator's kernels write and renderers read.

From a Warp kernel: `add_instance` and `add_view` append a row; writing -1 to a row's `world`
deletes it; any other column is updated in place. Rows move when the tables are sorted, so an
updating kernel runs over the rows and finds its own object from each row's `world` and `tag`.
"""

from so101_renderers.blink.columns import Instances, Views, add_instance, add_view
from so101_renderers.blink.table import TableError

__all__ = ["Instances", "TableError", "Views", "add_instance", "add_view"]
