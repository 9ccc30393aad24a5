"""Eigenpairs of AᵀA, from the operator's products alone."""

from pcakit._solvers.costs import Problem
from pcakit._solvers.goal import Count, Goal, Solution
from pcakit._solvers.operator import Operator
from pcakit._solvers.plan import SOLVERS, Plan, plan, plan_for_few_columns
from pcakit._solvers.solve import solve
