"""Whether an MJCF can stand in for a robot."""

import mujoco

from so101_envs.robots.profiles import Robot


def check_names(spec: mujoco.MjSpec, robot: Robot, source: object) -> None:
    """The model has every body, joint and actuator that the profile names."""
    bodies = (robot.base, robot.gripper.body, *(name for name, _ in robot.gripper.pads))
    wanted = (("body", bodies), ("joint", robot.ready), ("actuator", robot.servos))
    missing = [
        f"{kind} {name!r}"
        for kind, names in wanted
        for name in dict.fromkeys(names)
        if getattr(spec, kind)(name) is None
    ]
    if missing:
        raise ValueError(
            f"model={str(source)!r} is not a model of robot={robot.name!r}: "
            f"it has no {', '.join(missing)}"
        )


def check_compiled(model: mujoco.MjModel, robot: Robot, source: object) -> None:
    """The base and servos are as the task assumes, and `State` would leave no state out."""
    problems = [
        f"actuator {name!r} is not a position servo on the limited joint {name!r}"
        for name in robot.servos
        if not _is_position_servo(model, name)
    ]
    base = model.body(robot.base)
    if base.parentid[0] or base.jntnum[0] or base.pos[:2].any() or base.quat[1:].any():
        problems.append(f"body {robot.base!r} is not fixed at the origin, facing +x")
    enabled = model.opt.enableflags
    hidden_state = {
        "actuator activations": model.na,
        "delays": model.nhistory,
        "plugins": model.nplugin,
        "plasticity": model.nplastic,
        "flexes": model.nflex,
        "sleep": enabled & mujoco.mjtEnableBit.mjENBL_SLEEP,
    }
    problems += [f"it uses {feature}" for feature, used in hidden_state.items() if used]
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_SENSOR:
        problems.append("it disables sensors, which the success check needs")
    if problems:
        raise ValueError(f"model={str(source)!r} is not supported: {'; '.join(problems)}")


def _is_position_servo(model: mujoco.MjModel, name: str) -> bool:
    actuator, joint = model.actuator(name), model.joint(name)
    return bool(
        actuator.trntype[0] == mujoco.mjtTrn.mjTRN_JOINT
        and actuator.trnid[0] == joint.id
        and actuator.gear[0] == 1
        and actuator.biastype[0] == mujoco.mjtBias.mjBIAS_AFFINE
        and actuator.gainprm[0] == -actuator.biasprm[1] > 0
        and joint.limited[0]
    )
