"""A view of MLflow's dashboard that shows one study's curves, all of them.

The dashboard keeps such views as tags of an experiment, and opens one that a link names.
"""

import contextlib
import json
import re

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from rlbench.store.folder import Folder

_CURVES = ("eval/reward", "train/reward", "train/loss", "train/episode_steps")
_PAGE = "#/experiments/{}/runs?workflowType=machine_learning&compareRunsMode=CHART"


def link(client: MlflowClient, folder: Folder | None) -> str:
    """The part of the address after the server's. Without a folder, of the latest study."""
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    query = "tags.`rlbench.study` != ''"
    if folder:
        query = f"tags.`rlbench.study` = '{int(folder.manifest['id'], 16):032x}'"
    runs = client.search_runs(experiments, query, max_results=1000 if folder else 1)
    here = [run for run in runs if folder and run.data.tags["rlbench.folder"] == str(folder.path)]
    if not runs:
        return ""
    main = (here or runs)[0]
    while parent := main.data.tags.get("mlflow.parentRunId"):
        main = client.get_run(parent)
    page, key = _PAGE.format(main.info.experiment_id), f"rlbench-{main.info.run_id}"
    with contextlib.suppress(MlflowException):  # a shared server may not let us save a view
        view = json.dumps(_view(client, main), separators=(",", ":"))
        client.set_experiment_tag(main.info.experiment_id, f"mlflow.sharedViewState.{key}", view)
        return f"{page}&viewStateShareKey={key}"
    return page


def _view(client: MlflowClient, main: Run) -> dict[str, object]:
    is_sweep = main.data.tags["rlbench.configuration"] == "all"
    field = "tags.`mlflow.parentRunId`" if is_sweep else "attributes.run_id"
    query = f"{field} = '{main.info.run_id}'"
    runs = client.search_runs([main.info.experiment_id], query, max_results=100)
    names = {name for run in runs for name in run.data.metrics}
    metric = runs[0].data.params.get("eval.metric", "") if runs else ""
    column = metric.lstrip("-")
    charts = [
        {
            "uuid": re.sub(r"\W", "", name),
            "type": "LINE",
            "metricKey": name,
            "metricSectionId": "curves",
            "isGenerated": False,
            "deleted": False,
            "runsCountToCompare": 100,
            "xAxisKey": "step",
            "scaleType": "linear",
            "xAxisScaleType": "linear",
            "lineSmoothness": 0,
            "yAxisKey": "metric",
            "useGlobalXaxisKey": True,
            "useGlobalLineSmoothing": True,
        }
        for name in _CURVES
        if name in names
    ]
    section = {
        "uuid": "curves",
        "name": "Learning curves",
        "display": True,
        "isReordered": True,
        "columns": 2,
    }
    return {
        "searchFilter": query,
        "orderByKey": f"metrics.`{column if column in names else 'eval_return'}`",
        "orderByAsc": metric.startswith("-"),
        "runsHiddenMode": "SHOW_ALL",
        "runsExpanded": {main.info.run_id: True},
        "compareRunCharts": charts,
        "compareRunSections": [section],
        "isAccordionReordered": True,
    }
