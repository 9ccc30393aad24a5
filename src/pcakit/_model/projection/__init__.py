"""New rows through a model: the training preparation, then the kernels of the fit.

`Projection` is the way in. It joins the other modules, which have a job each:

- `model_input`: the table as the model reads it, a part at a time;
- `gap_rule`: which way this table's gaps are treated;
- `gap_count`: the check of every cell, and the warnings about the gaps that it finds;
- `scores`: the products with the components, and their corrections;
- `strips`: any other measure, taken on dense strips of prepared rows;
- `in_use` and `narrow`: the scores and those measures, without a compact model's empty columns.
"""

from pcakit._model.projection.projection import Projection

__all__ = ["Projection"]
