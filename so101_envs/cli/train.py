"""`so101-envs train`."""

from typing import Any

from so101_envs import learning
from so101_envs.cli.arguments import Train
from so101_envs.learning import ranks


def run(arguments: Train) -> dict[str, Any]:
    result = learning.train(**arguments.settings, **arguments.keywords)
    if ranks.RANK == 0:
        best = f"from iteration {result.best_iteration}: success {result.success:.1%}"
        print(f"saved {result.policy}, {best}")
    return vars(result) | {"passed": True}
