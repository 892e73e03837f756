"""Workflow files: a sweep, or a method on a file, with its store and figures."""

from rmtdist.sweeps.workflow.job import Job, WorkflowRun
from rmtdist.sweeps.workflow.loading import load_workflows, run_workflow
from rmtdist.sweeps.workflow.overrides import parse_settings

__all__ = ["Job", "WorkflowRun", "load_workflows", "parse_settings", "run_workflow"]
