"""Reading a compiled MuJoCo model."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from so101_envs.dynamics.description import FREE, HINGE, NV, SLIDE, Body, Description, Joint, pose

_J, _EQ, _WRAP = mujoco.mjtJoint, mujoco.mjtEq, mujoco.mjtWrap
_KINDS = {_J.mjJNT_HINGE: HINGE, _J.mjJNT_SLIDE: SLIDE, _J.mjJNT_FREE: FREE}


def _turn(quat: np.ndarray) -> Rotation:
    return Rotation.from_quat(quat, scalar_first=True)


def describe_mujoco(model: mujoco.MjModel) -> Description:
    bodies = [_body(model, index) for index in range(model.nbody)]
    for site in map(model.site, range(model.nsite)):
        if site.name:
            bodies[site.bodyid[0]].sites[site.name] = pose(site.pos, _turn(site.quat))
    _refuse_couplings(model, bodies)
    weightless = model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_GRAVITY
    return Description(bodies, np.zeros(3) if weightless else model.opt.gravity.copy())


def _body(model: mujoco.MjModel, index: int) -> Body:
    found = model.body(index)
    axes = _turn(found.iquat).as_matrix()
    body = Body(
        name=found.name or f"body{index}",
        parent=int(found.parentid[0]),
        parent_from_body=pose(found.pos, _turn(found.quat)),
        mass=float(found.mass[0]),
        com=found.ipos.copy(),
        inertia=axes @ np.diag(found.inertia) @ axes.T,
    )
    for joint in map(model.joint, np.flatnonzero(model.jnt_bodyid == index)):
        name = joint.name or f"joint{joint.id}"
        if (kind := _KINDS.get(_J(joint.type[0]))) is None:
            body.refusals.append(f"the ball joint {name!r}")
            continue
        armature = model.dof_armature[joint.dofadr[0] :][: NV[kind]] + _reflected(model, joint.id)
        geometry = {"axis": joint.axis.copy(), "anchor": joint.pos.copy(), "ref": joint.qpos0[0]}
        body.joints.append(Joint(name=name, kind=kind, armature=armature, **geometry))
    return body


def _reflected(model: mujoco.MjModel, joint: int) -> float:
    """The armature that actuators add to a joint through their gears."""
    kinds = [int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)]
    drives = np.isin(model.actuator_trntype, kinds) & (model.actuator_trnid[:, 0] == joint)
    return float(model.actuator_armature[drives] @ model.actuator_gear[drives, 0] ** 2)


def _refuse_couplings(model: mujoco.MjModel, bodies: list[Body]) -> None:
    for eq in map(model.eq, np.flatnonzero(model.eq_active0)):
        if _EQ(eq.type[0]) in (_EQ.mjEQ_CONNECT, _EQ.mjEQ_WELD):
            ends = np.array([eq.obj1id[0], eq.obj2id[0]])
            by_site = model.eq_objtype[eq.id] == mujoco.mjtObj.mjOBJ_SITE
            owner = (model.site_bodyid[ends] if by_site else ends).max()
            bodies[owner].refusals.append(f"the loop that equality {eq.name or eq.id!r} closes")
    driven = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON) & (model.actuator_armature > 0)
    for tendon in {*np.flatnonzero(model.tendon_armature), *model.actuator_trnid[driven, 0]}:
        name = model.tendon(tendon).name or int(tendon)
        for body in _bodies_along(model, tendon):
            bodies[body].refusals.append(f"the armature of tendon {name!r}")
    for body in {*model.flex_vertbodyid.tolist(), *model.flex_nodebodyid.tolist()} - {-1, 0}:
        bodies[body].refusals.append("a flex")


def _bodies_along(model: mujoco.MjModel, tendon: int) -> set[int]:
    wraps = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
    owners = {int(_WRAP.mjWRAP_JOINT): model.jnt_bodyid, int(_WRAP.mjWRAP_SITE): model.site_bodyid}
    pairs = zip(model.wrap_type[wraps].tolist(), model.wrap_objid[wraps], strict=True)
    return {int(owners[kind][index]) for kind, index in pairs if kind in owners} - {0}
