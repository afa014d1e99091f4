"""The observation's cameras: which worlds are drawn when, and into which buffers."""

import warp as wp
from gymnasium.vector import AutoresetMode

from so101_envs.config import Config
from so101_envs.control.worlds import Worlds
from so101_envs.env.history import History
from so101_envs.env.step import Outcome, Status
from so101_envs.randomization.visual.plan import SeedState
from so101_envs.rendering.rig import CameraRig, observation_render_config
from so101_envs.rendering.scene_renderer import RenderConfig
from so101_envs.scene.build import Scene
from so101_envs.tasks.scenes import Context

wp.set_module_options({"enable_backward": False})


@wp.kernel
def _choose_frames(
    worlds: Worlds, outcome: Outcome, period: int, undone: int, due: wp.array[bool]
) -> None:
    """An episode's first and last frames are fresh. A status in `undone` keeps the old ones."""
    world = wp.tid()
    wanted = worlds.steps[world] % period == 0 or worlds.finished[world]
    due[world] = wanted and (outcome.status[0] & undone) == 0


def make_rig(
    scene: Scene, worlds: Worlds, poses: wp.array, render_config: RenderConfig
) -> CameraRig:
    """Put cameras on the first `len(poses)` worlds."""
    seeds = SeedState()
    for name in SeedState.vars:
        setattr(seeds, name, getattr(worlds, name))
    return CameraRig(scene, render_config, poses, seeds, worlds.physics)


class Cameras:
    def __init__(self, config: Config, scene: Scene, context: Context) -> None:
        self._config, self._worlds = config, context.worlds
        render_config = observation_render_config(config)
        self._history = History(config, context)
        self._rig = make_rig(scene, context.worlds, self._history.poses, render_config)
        self.renderer = self._rig.scene_renderer
        shape = (config.num_envs, len(config.history_s) * len(scene.servos))
        self._earlier = {final: wp.zeros(shape, dtype=float) for final in (False, True)}
        self._due = wp.zeros(config.num_envs, dtype=bool)
        same_step = config.autoreset_mode == AutoresetMode.SAME_STEP
        self._final = self.renderer.new_buffers() if same_step else self.renderer.buffers

    def images(self, final: bool) -> dict[str, wp.array]:
        """Give the outputs by name: the latest, or the last of episodes that were reset."""
        return (self._final if final else self.renderer.buffers).arrays

    def parts(self, final: bool) -> dict[str, wp.array]:
        """Give those, and any earlier readings that go with them."""
        history = {"history": self._earlier[final]} if self._config.history_s else {}
        return self.images(final) | history

    def draw(self, due: wp.array) -> None:
        self._history.update(self._earlier[False])
        self._rig.render(due)

    def draw_final(self, outcome: Outcome) -> None:
        """Draw the worlds that are about to be reset within this step."""
        self._history.update(self._earlier[True])
        self._rig.render(outcome.restart, self._final)

    def draw_after_step(self, outcome: Outcome) -> None:
        undone = Status.BAD_ACTION | Status.MISTAKE
        if self._config.on_failure == "raise":
            undone |= Status.FAILED
        inputs = [self._worlds, outcome, self._config.camera_period, int(undone), self._due]
        wp.launch(_choose_frames, len(self._due), inputs, device=self._due.device, block_dim=32)
        self.draw(self._due)
