"""Between the recorder and the runtime: blocks, symbols, schedules and storage for a program."""

from fusejit.planning.plan import PlannedProgram, plan_program
from fusejit.planning.summary import StageInfo

__all__ = ["PlannedProgram", "StageInfo", "plan_program"]
