<!--
  The SO-101 follower arm. Names, frames, limits, inertias and servo parameters are the figures
  published in MuJoCo Menagerie's robotstudio_so101 (Apache-2.0), for TheRobotStudio's design.
  The shapes are our own: boxes and small convex solids to look at, and boxes alone to collide.
-->
<mujoco model="so101">
  <compiler angle="radian"/>

  <!-- Pyramidal cones cost a GPU half what elliptic ones do; stiff contacts and a high impratio
       keep a held cube from creeping with them. Boxes need no general convex collider. -->
  <option integrator="implicitfast" cone="pyramidal" impratio="10" iterations="20" ls_iterations="20"
    tolerance="1e-6" ls_tolerance="0.1">
    <flag nativeccd="disable"/>
  </option>

  <default>
    <default class="mm">
      <mesh scale="0.001 0.001 0.001"/>
    </default>
    <default class="so101">
      <!-- Feetech STS3215 -->
      <joint axis="0 0 1" damping="0.6" frictionloss="0.052" armature="0.028"/>
      <position kp="998.22" kv="2.731" forcerange="-2.94 2.94"/>
      <geom type="box" contype="0" conaffinity="0" group="2"/>
      <default class="printed">
        <geom material="printed"/>
      </default>
      <default class="servo">
        <geom material="servo"/>
      </default>
      <default class="rubber">
        <geom material="rubber"/>
      </default>
      <!-- Below the cubes' priority, so that it is their friction that reaches the grasp. -->
      <default class="collider">
        <geom contype="1" conaffinity="1" group="3" priority="-1" solref="0.006 1"
          solimp="0.95 0.99 0.001" rgba="0.2 0.8 0.4 0.5"/>
      </default>
    </default>
  </default>

  <asset>
    <material name="printed" rgba="1 0.82 0.12 1" specular="0.2"/>
    <material name="servo" rgba="0.1 0.1 0.1 1"/>
    <material name="rubber" rgba="0.25 0.25 0.25 1" specular="0"/>
    <mesh name="hub" builtin="cone" params="16 1" scale="0.012 0.012 0.0051"/>
    <mesh name="horn" builtin="cone" params="12 1" scale="0.01 0.01 0.019"/>
    <mesh name="foot_left" class="mm"
      vertex="-22 12 0  -22 43 0  0 43 0  20 55 0  64 32 0  64 22 0  50 12 0  -22 12 15  -22 43 15
              0 43 15  20 55 15  64 32 15  64 22 15  50 12 15"/>
    <mesh name="foot_right" class="mm"
      vertex="-22 -12 0  -22 -43 0  0 -43 0  20 -55 0  64 -32 0  64 -22 0  50 -12 0  -22 -12 15
              -22 -43 15  0 -43 15  20 -55 15  64 -32 15  64 -22 15  50 -12 15"/>
    <mesh name="tower" class="mm"
      vertex="-22 -21 0  19 -21 0  19 -21 62  15 -21 69  -22 -21 69  -22 21 0  19 21 0  19 21 62
              15 21 69  -22 21 69"/>
    <mesh name="shoulder_spine" class="mm"
      vertex="-47 -19 -10  -23 -19 -10  -23 -19 46  -38 -19 46  -47 -19 35  -47 19 -10  -23 19 -10
              -23 19 46  -38 19 46  -47 19 35"/>
    <mesh name="upper_arm_fork_a" class="mm"
      vertex="0 -12 -13  0 -12 -3  -24 -12 1  -50 -12 16  -62 -12 -11  -30 -12 -13  0 12 -13
              0 12 -3  -24 12 1  -50 12 16  -62 12 -11  -30 12 -13"/>
    <mesh name="upper_arm_fork_b" class="mm"
      vertex="0 -12 49  0 -12 39  -24 -12 35  -50 -12 20  -62 -12 47  -30 -12 49  0 12 49  0 12 39
              -24 12 35  -50 12 20  -62 12 47  -30 12 49"/>
    <mesh name="upper_arm_beam" class="mm"
      vertex="-50 -11.9 -11  -62 -11.9 -11  -92 -11.9 -7  -130 -11.9 -7  -130 -11.9 43
              -92 -11.9 43  -62 -11.9 47  -50 -11.9 47  -50 11.9 -11  -62 11.9 -11  -92 11.9 -7
              -130 11.9 -7  -130 11.9 43  -92 11.9 43  -62 11.9 47  -50 11.9 47"/>
    <mesh name="lower_arm_fork_a" class="mm"
      vertex="0 -12 -12  0 -12 -2  -24 -12 2  -45 -12 16  -52 -12 -10  -30 -12 -12  0 12 -12
              0 12 -2  -24 12 2  -45 12 16  -52 12 -10  -30 12 -12"/>
    <mesh name="lower_arm_fork_b" class="mm"
      vertex="0 -12 48  0 -12 38  -24 -12 34  -45 -12 20  -52 -12 46  -30 -12 48  0 12 48  0 12 38
              -24 12 34  -45 12 20  -52 12 46  -30 12 48"/>
    <mesh name="lower_arm_beam" class="mm"
      vertex="-45 -11.9 -10  -52 -11.9 -10  -60 -11.9 -7  -92 -11.9 -7  -92 -11.9 43  -60 -11.9 43
              -52 -11.9 46  -45 -11.9 46  -45 11.9 -10  -52 11.9 -10  -60 11.9 -7  -92 11.9 -7
              -92 11.9 43  -60 11.9 43  -52 11.9 46  -45 11.9 46"/>
    <mesh name="wrist_housing" class="mm"
      vertex="-15 -23 -9  -15 -38 -9  -15 -50 0  -15 -60 24  -15 -60 53  -15 -23 53  15 -23 -9
              15 -38 -9  15 -50 0  15 -60 24  15 -60 53  15 -23 53"/>
    <mesh name="palm" class="mm"
      vertex="-35 -16 -37  -24 -16 -37  -12 -24 -37  6 -24 -37  6 24 -37  -12 24 -37  -24 16 -37
              -35 16 -37  -35 -16 -5.1  -24 -16 -5.1  -12 -24 -5.1  6 -24 -5.1  6 24 -5.1
              -12 24 -5.1  -24 16 -5.1  -35 16 -5.1"/>
    <mesh name="fixed_finger" class="mm"
      vertex="-35 -13 -37  -35 13 -37  -13.5 -13 -37  -13.5 13 -37  -23 -8.5 -75  -23 8.5 -75
              -11.5 -8.5 -75  -11.5 8.5 -75  -13 -4 -104  -13 4 -104  -9.5 -4 -104  -9.5 4 -104"/>
    <mesh name="jaw_cheek_a" class="mm"
      vertex="-10 -16 -5  10 -16 -5  10 4 -5  5 10 -5  -5 10 -5  -10 4 -5  -10 -16 1  10 -16 1
              10 4 1  5 10 1  -5 10 1  -10 4 1"/>
    <mesh name="jaw_cheek_b" class="mm"
      vertex="-10 -16 37  10 -16 37  10 4 37  5 10 37  -5 10 37  -10 4 37  -10 -16 43  10 -16 43
              10 4 43  5 10 43  -5 10 43  -10 4 43"/>
    <mesh name="moving_finger" class="mm"
      vertex="-8 -22 8  -8 -22 30  8 -22 8  8 -22 30  -8.3 -59 11.5  -8.3 -59 26.5  2.5 -59 11.5
              2.5 -59 26.5  -11 -82 15  -11 -82 23  -7 -82 15  -7 -82 23"/>
  </asset>

  <worldbody>
    <body name="base" pos="0 0 0" childclass="so101">
      <inertial mass="0.147" pos="0.0137179 -0.0000519711 0.0334843"
        fullinertia="1.14686e-4 1.36117e-4 1.30364e-4 -4.59787e-7 4.97151e-6 9.75275e-8"/>
      <geom class="printed" type="mesh" mesh="foot_left"/>
      <geom class="printed" type="mesh" mesh="foot_right"/>
      <geom class="printed" type="mesh" mesh="tower"/>
      <geom class="printed" pos="0.036 0 0.046" size="0.017 0.017 0.01"/>
      <geom class="printed" pos="-0.0265 0 0.0475" size="0.0045 0.025 0.0205"/>
      <geom class="servo" pos="0.034 0 0.044" size="0.015 0.0124 0.016"/>
      <geom name="base_foot" class="collider" pos="0.021 0 0.0075" size="0.043 0.048 0.0075"/>
      <geom name="base_tower" class="collider" pos="0.011 0 0.042" size="0.042 0.024 0.027"/>
      <body name="shoulder" pos="0.0388353 0 0.0624" quat="0 0 -1 0">
        <joint name="shoulder_pan" range="-1.91986 1.91986"/>
        <inertial mass="0.100006" pos="-0.0307604 -0.000017 -0.0252713"
          fullinertia="8.3759e-5 8.10403e-5 2.39783e-5 7.55525e-8 -1.16342e-6 1.54663e-7"/>
        <geom class="printed" type="mesh" mesh="shoulder_spine"/>
        <geom class="printed" pos="-0.032 0 -0.024" size="0.018 0.026 0.014"/>
        <geom class="printed" pos="-0.0115 0 0.041" size="0.0115 0.012 0.005"/>
        <geom class="printed" type="mesh" mesh="hub" pos="0 0 0.041"/>
        <geom class="printed" pos="-0.0115 0 -0.005" size="0.0115 0.012 0.005"/>
        <geom class="printed" type="mesh" mesh="hub" pos="0 0 -0.005"/>
        <geom class="servo" pos="-0.0304 0 -0.0512" size="0.0124 0.0165 0.0132"/>
        <geom class="servo" type="mesh" mesh="horn" pos="-0.0304 0 -0.0542" zaxis="0 1 0"/>
        <geom name="shoulder" class="collider" pos="-0.032 0 0.001" size="0.018 0.025 0.045"/>
        <body name="upper_arm" pos="-0.0303992 -0.0182778 -0.0542" quat="0.5 -0.5 -0.5 -0.5">
          <joint name="shoulder_lift" range="-1.7453293 1.7453293"/>
          <inertial mass="0.103" pos="-0.089847 -0.008382 0.018409"
            fullinertia="4.08002e-5 1.47318e-4 1.42487e-4 -1.97819e-5 -4.03016e-8 8.97326e-9"/>
          <geom class="printed" type="mesh" mesh="upper_arm_fork_a"/>
          <geom class="printed" type="mesh" mesh="upper_arm_fork_b"/>
          <geom class="printed" type="mesh" mesh="hub" pos="0 0 -0.008"/>
          <geom class="printed" type="mesh" mesh="hub" pos="0 0 0.044"/>
          <geom class="printed" type="mesh" mesh="upper_arm_beam"/>
          <geom class="servo" pos="-0.1126 -0.02505 0.01825" size="0.0124 0.01315 0.01625"/>
          <geom class="servo" type="mesh" mesh="horn" pos="-0.11257 -0.028 0.0183"/>
          <geom name="upper_arm" class="collider" pos="-0.0625 0 0.018" size="0.0675 0.012 0.03"/>
          <body name="lower_arm" pos="-0.11257 -0.028 0" quat="0.7071068 0 0 0.7071068">
            <joint name="elbow_flex" range="-1.69 1.69"/>
            <inertial mass="0.104" pos="-0.09807 0.0032438 0.018283"
              fullinertia="2.87438e-5 1.59844e-4 1.4529e-4 7.41152e-6 1.26409e-6 -4.90188e-8"/>
            <geom class="printed" type="mesh" mesh="lower_arm_fork_a"/>
            <geom class="printed" type="mesh" mesh="lower_arm_fork_b"/>
            <geom class="printed" type="mesh" mesh="hub" pos="0 0 -0.007"/>
            <geom class="printed" type="mesh" mesh="hub" pos="0 0 0.043"/>
            <geom class="printed" type="mesh" mesh="lower_arm_beam"/>
            <geom class="printed" pos="-0.10485 0.00345 0.018" size="0.01385 0.01845 0.026"/>
            <geom class="servo" pos="-0.13185 0.0052 0.01825" size="0.01315 0.0124 0.01625"/>
            <geom class="servo" type="mesh" mesh="horn" pos="-0.1349 0.0052 0.0183"/>
            <geom name="lower_arm" class="collider" pos="-0.0665 0.003 0.018" size="0.0785 0.016 0.028"/>
            <body name="wrist" pos="-0.1349 0.0052 0" quat="0.7071068 0 0 -0.7071068">
              <joint name="wrist_flex" range="-1.658063 1.658063"/>
              <inertial mass="0.079" pos="-0.000103312 -0.0386143 0.0281156"
                fullinertia="3.68263e-5 2.5391e-5 2.1e-5 1.7893e-8 -5.28128e-8 3.6412e-6"/>
              <geom class="printed" type="mesh" mesh="wrist_housing"/>
              <geom class="printed" pos="0 -0.0115 -0.004" size="0.012 0.0115 0.005"/>
              <geom class="printed" type="mesh" mesh="hub" pos="0 0 -0.004"/>
              <geom class="printed" pos="0 -0.0115 0.041" size="0.012 0.0115 0.005"/>
              <geom class="printed" type="mesh" mesh="hub" pos="0 0 0.041"/>
              <geom class="servo" pos="0 -0.0445 0.03065" size="0.0124 0.0165 0.02265"/>
              <geom name="wrist" class="collider" pos="0 -0.024 0.022" size="0.015 0.036 0.031"/>
              <body name="gripper" pos="0 -0.0611 0.0181" quat="0.0172091 -0.0172091 0.706897 0.706897">
                <joint name="wrist_roll" range="-2.7438473 2.7438473"/>
                <inertial mass="0.087" pos="0.000214 0.000245 -0.025187"
                  fullinertia="2.75087e-5 4.33657e-5 3.45059e-5 -3.35241e-7 -5.7352e-6 -5.17847e-8"/>
                <geom class="printed" type="mesh" mesh="hub" pos="0 0 -0.004"/>
                <geom class="printed" pos="0.0075 0 -0.008" size="0.0225 0.024 0.003"/>
                <geom class="printed" type="mesh" mesh="palm"/>
                <geom class="servo" pos="0.0182 0 -0.0234" size="0.0122 0.0165 0.0124"/>
                <geom class="servo" type="mesh" mesh="horn" pos="0.0202 0 -0.0234" zaxis="0 1 0"/>
                <geom class="printed" type="mesh" mesh="fixed_finger"/>
                <geom class="rubber" pos="-0.00925 0 -0.0985" size="0.00125 0.0045 0.0055"/>
                <geom name="palm" class="collider" pos="-0.0025 0 -0.0185" size="0.0325 0.022 0.0185"/>
                <geom name="fixed_finger" class="collider" pos="-0.0195 0 -0.066" size="0.005 0.008 0.031" euler="0 -0.17 0"/>
                <geom name="fixed_pad" class="collider" pos="-0.011 0 -0.0985" size="0.003 0.0045 0.0055"/>
                <body name="camera_mount" pos="0 0 0">
                  <inertial mass="0.012" pos="-0.0009316 0.0501595 -0.0354382"
                    diaginertia="4.872e-6 3.83376e-6 1.17273e-6" quat="-0.370991 0.603918 -0.598015 -0.3742"/>
                  <geom class="printed" pos="-0.001 0.0255 -0.02525" size="0.011 0.0015 0.00675"/>
                  <geom class="printed" pos="-0.001 0.0375 -0.0298" size="0.011 0.0105 0.0022"/>
                  <geom class="printed" pos="-0.001 0.063 -0.0395" size="0.0205 0.019 0.002" euler="-0.57 0 0"/>
                  <geom name="camera_plate" class="collider" pos="-0.001 0.056 -0.0355" size="0.0205 0.027 0.004" euler="-0.57 0 0"/>
                </body>
                <body name="moving_jaw_so101_v1" pos="0.0202 0.0188 -0.0234" quat="0.7071068 0.7071068 0 0">
                  <joint name="gripper" range="-0.174533 1.7453292"/>
                  <inertial mass="0.012" pos="-0.001575 -0.0300244 0.0192755"
                    fullinertia="6.61427e-6 1.89032e-6 5.28738e-6 -3.19807e-7 -5.90717e-9 -1.09945e-7"/>
                  <geom class="printed" type="mesh" mesh="jaw_cheek_a"/>
                  <geom class="printed" type="mesh" mesh="jaw_cheek_b"/>
                  <geom class="printed" pos="-0.0005 -0.0185 0.019" size="0.0095 0.0035 0.021"/>
                  <geom class="printed" type="mesh" mesh="moving_finger"/>
                  <geom class="rubber" pos="-0.01105 -0.077 0.0189" size="0.00125 0.005 0.0045"/>
                  <geom name="moving_finger" class="collider" pos="-0.0023 -0.043 0.0189" size="0.006 0.03 0.008" euler="0 0 -0.04"/>
                  <geom name="moving_pad" class="collider" pos="-0.0093 -0.077 0.0189" size="0.003 0.005 0.0045"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <!-- Neighbours that the joint limits already keep apart. -->
  <contact>
    <exclude body1="base" body2="shoulder"/>
    <exclude body1="base" body2="upper_arm"/>
    <exclude body1="wrist" body2="moving_jaw_so101_v1"/>
  </contact>

  <actuator>
    <position class="so101" name="shoulder_pan" joint="shoulder_pan" ctrlrange="-1.91986 1.91986"/>
    <position class="so101" name="shoulder_lift" joint="shoulder_lift" ctrlrange="-1.74533 1.74533"/>
    <position class="so101" name="elbow_flex" joint="elbow_flex" ctrlrange="-1.69 1.69"/>
    <position class="so101" name="wrist_flex" joint="wrist_flex" ctrlrange="-1.65806 1.65806"/>
    <position class="so101" name="wrist_roll" joint="wrist_roll" ctrlrange="-2.74385 2.84121"/>
    <position class="so101" name="gripper" joint="gripper" ctrlrange="-0.17453 1.74533"/>
  </actuator>
</mujoco>
