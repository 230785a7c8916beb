"""Single-process data parallelism: ``data_parallel`` and the four stages that it is made of."""

from audioref.parallel._apply import parallel_apply
from audioref.parallel._call import data_parallel
from audioref.parallel._gather import gather
from audioref.parallel._replicate import replicate
from audioref.parallel._scatter import scatter

__all__ = ["data_parallel", "gather", "parallel_apply", "replicate", "scatter"]
