<!--
  Seeed Studio's reBot arm. Names, frames, limits, inertias and the arm's servo parameters are the
  maker's figures (Seeed-Projects/reBot-Isaacsim). The gripper's gains, travel and coupling are
  those of MuJoCo Menagerie's seeed_rebot_devarm. The shapes are our own.
-->
<mujoco model="rebot">
  <compiler angle="radian"/>

  <option integrator="implicitfast" cone="pyramidal" impratio="10" iterations="20" ls_iterations="20"
    tolerance="1e-6" ls_tolerance="0.1">
    <flag nativeccd="disable"/>
  </option>

  <default>
    <default class="rebot">
      <joint axis="0 0 1" armature="0.01" frictionloss="0.2"/>
      <geom type="box" contype="0" conaffinity="0" group="2" material="frame"/>
      <default class="rs06">
        <joint damping="5"/>
        <position kp="900" kv="60" forcerange="-36 36" inheritrange="1"/>
      </default>
      <default class="rs00">
        <joint damping="2"/>
        <position kp="120" kv="10" forcerange="-14 14" inheritrange="1"/>
      </default>
      <default class="finger">
        <joint type="slide" range="0 0.05" damping="1"/>
        <position kp="5000" kv="41.28" forcerange="-500 500" inheritrange="1"/>
      </default>
      <default class="motor">
        <geom type="mesh" material="motor"/>
      </default>
      <default class="collider">
        <geom contype="1" conaffinity="1" group="3" priority="-1" solref="0.006 1"
          solimp="0.95 0.99 0.001" rgba="0.2 0.8 0.4 0.5"/>
      </default>
    </default>
  </default>

  <asset>
    <material name="frame" rgba="0.78 0.8 0.82 1" specular="0.4"/>
    <material name="motor" rgba="0.12 0.12 0.13 1"/>
    <material name="finger" rgba="0.55 0.78 0.15 1" specular="0.2"/>
    <mesh name="rs06" builtin="cone" params="24 1" scale="0.043 0.043 0.026"/>
    <mesh name="rs00" builtin="cone" params="20 1" scale="0.028 0.028 0.026"/>
    <mesh name="flange" builtin="cone" params="20 1" scale="0.028 0.028 0.0045"/>
    <mesh name="finger" scale="0.001 0.001 0.001"
      vertex="-42 -5 0  -42 5 0  -42 -5 7  -42 5 7  31 -17 0  31 17 0  31 -17 30  31 17 30"/>
  </asset>

  <worldbody>
    <body name="base_link" childclass="rebot">
      <inertial mass="1.1774" pos="0.00000287642 -0.000122302 0.0243376"
        fullinertia="1.3304e-3 2.13119e-3 2.75877e-3 1e-8 0 0"/>
      <geom pos="0 0 0.005" size="0.07 0.1 0.005"/>
      <geom pos="0 0 0.037" size="0.047 0.047 0.028"/>
      <geom name="base_plate" class="collider" pos="0 0 0.005" size="0.07 0.1 0.005"/>
      <geom name="base" class="collider" pos="0 0 0.042" size="0.047 0.047 0.033"/>
      <body name="link1" pos="-0.00034283 -0.00098683 0.075">
        <joint name="joint1" class="rs06" range="-2.8 2.8"/>
        <inertial mass="0.4655" pos="0.00817652 0.00122584 0.033142"
          fullinertia="2.5207e-4 1.5464e-4 2.3416e-4 0 -2.832e-5 0"/>
        <geom class="motor" mesh="rs06" pos="0 0 -0.018"/>
        <geom pos="0.015 0.036 0.05" size="0.028 0.005 0.045"/>
        <geom pos="0.015 -0.036 0.05" size="0.028 0.005 0.045"/>
        <geom name="link1" class="collider" pos="0.008 0 0.048" size="0.038 0.042 0.048"/>
        <body name="link2" pos="0.020343 0.027237 0.07" quat="0.7071 -0.7071 0 0">
          <joint name="joint2" class="rs06" axis="0 0 -1" range="-3.14 0"/>
          <inertial mass="1.552" pos="-0.117865 -0.00342226 -0.0271552"
            fullinertia="5.77467e-4 9.88485e-3 1.008475e-2 -3.38418e-7 6.69753e-6 1.00738e-6"/>
          <geom class="motor" mesh="rs06" pos="0 0 -0.026"/>
          <geom class="motor" mesh="rs06" pos="-0.236 0 -0.026"/>
          <geom pos="-0.118 0 -0.026" size="0.09 0.022 0.03"/>
          <geom name="link2" class="collider" pos="-0.118 0 -0.026" size="0.158 0.036 0.032"/>
          <body name="link3" pos="-0.236 0 0">
            <joint name="joint3" class="rs06" range="-3.14 0"/>
            <inertial mass="1.252" pos="0.103427 -0.0664138 -0.0271069"
              fullinertia="5.51811e-4 7.45889e-3 7.64193e-3 -4.07431e-5 -5.02215e-5 7.07345e-8"/>
            <geom pos="0.004 -0.036 0.008" size="0.022 0.056 0.005"/>
            <geom pos="0.004 -0.036 -0.062" size="0.022 0.056 0.005"/>
            <geom pos="0.1 -0.0727 -0.027" size="0.115 0.019 0.03"/>
            <geom class="motor" mesh="rs00" pos="0.228 -0.0727 -0.026"/>
            <geom name="link3" class="collider" pos="0.118 -0.0727 -0.027" size="0.138 0.026 0.038"/>
            <body name="link4" pos="0.228 -0.072746 0.0045">
              <joint name="joint4" class="rs00" range="-1.79 1.69"/>
              <inertial mass="0.46" pos="0.0475545 -0.0441113 -0.0314112"
                fullinertia="3.20508e-4 5.24525e-4 4.65172e-4 1.68799e-4 0 0"/>
              <geom pos="0.04 -0.035 0.006" size="0.072 0.02 0.004" euler="0 0 -0.72"/>
              <geom pos="0.04 -0.035 -0.067" size="0.072 0.02 0.004" euler="0 0 -0.72"/>
              <geom pos="0.087 -0.075 -0.0307" size="0.026 0.012 0.034"/>
              <geom class="motor" mesh="rs00" pos="0.087 -0.075 -0.0307" zaxis="0 1 0"/>
              <geom name="link4" class="collider" pos="0.048 -0.042 -0.031" size="0.085 0.028 0.04"
                euler="0 0 -0.72"/>
              <body name="link5" pos="0.087 -0.048 -0.03075" quat="0.7071 -0.7071 0 0">
                <joint name="joint5" class="rs00" range="-1.57 1.57"/>
                <inertial mass="0.201205" pos="-0.0114401 0.00000479077 0.0480487"
                  fullinertia="9.8409e-5 7.39221e-5 7.10245e-5 1.81878e-8 -1.15016e-6 -1.77913e-8"/>
                <geom pos="0 0 0.011" size="0.026 0.026 0.011"/>
                <geom class="motor" mesh="rs00" pos="0.01 0 0.048" zaxis="1 0 0"/>
                <geom name="link5" class="collider" pos="0.004 0 0.039" size="0.031 0.028 0.038"/>
                <body name="link6" pos="0.0365 0 0.048" quat="0.7071 0 0.7071 0">
                  <joint name="joint6" class="rs00" range="-3.14 3.14"/>
                  <inertial mass="0.1" pos="0.0000180196 0 0.00434806"
                    fullinertia="1.47425e-5 1.45729e-5 2.84766e-5 0 5.06176e-10 0"/>
                  <geom type="mesh" mesh="flange" pos="0 0 0.0045"/>
                  <body name="gripper_end" pos="0 0 0.16621" quat="0 0.7071 0 0.7071">
                    <inertial mass="0.65" pos="-0.112752 0.000128443 -0.00000572602"
                      fullinertia="3.7354e-4 1.583e-4 4.5353e-4 -1.1e-7 5e-7 3.48e-6"/>
                    <geom class="motor" mesh="rs00" pos="-0.131 0 0" zaxis="1 0 0"/>
                    <geom pos="-0.09 0 0" size="0.016 0.092 0.018"/>
                    <geom name="hand" class="collider" pos="-0.13 0 0" size="0.026 0.028 0.028"/>
                    <geom name="rail" class="collider" pos="-0.09 0 0" size="0.016 0.092 0.018"/>
                    <body name="gripper_left" pos="-0.041939 -0.000073385 0" quat="0.5 0.5 -0.5 0.5">
                      <joint name="joint_left" class="finger"/>
                      <inertial mass="0.0752" pos="-0.00218009 0.018709 0.00932189"
                        diaginertia="1.09878e-5 9.50146e-6 9.3078e-6"/>
                      <geom type="mesh" mesh="finger" material="finger" euler="0 0 1.5708"/>
                      <geom name="left_pad" class="collider" pos="0 -0.026 0.005" size="0.008 0.016 0.005"/>
                      <geom name="left_finger" class="collider" pos="0 0.01 0.013" size="0.013 0.021 0.011"/>
                    </body>
                    <body name="gripper_right" pos="-0.041939 0.000073385 0" quat="0.5 -0.5 -0.5 -0.5">
                      <joint name="joint_right" class="finger"/>
                      <inertial mass="0.0752" pos="0.00218009 -0.018709 0.00932189"
                        diaginertia="1.09878e-5 9.50146e-6 9.3078e-6"/>
                      <geom type="mesh" mesh="finger" material="finger" euler="0 0 -1.5708"/>
                      <geom name="right_pad" class="collider" pos="0 0.026 0.005" size="0.008 0.016 0.005"/>
                      <geom name="right_finger" class="collider" pos="0 -0.01 0.013" size="0.013 0.021 0.011"/>
                    </body>
                  </body>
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
    <exclude body1="base_link" body2="link1"/>
    <exclude body1="base_link" body2="link2"/>
    <exclude body1="link3" body2="link5"/>
    <exclude body1="gripper_left" body2="gripper_right"/>
  </contact>

  <equality>
    <joint joint1="joint_right" joint2="joint_left" solref="0.004 1" solimp="0.99 0.999 0.001"/>
  </equality>

  <actuator>
    <position class="rs06" name="joint1" joint="joint1"/>
    <position class="rs06" name="joint2" joint="joint2"/>
    <position class="rs06" name="joint3" joint="joint3"/>
    <position class="rs00" name="joint4" joint="joint4"/>
    <position class="rs00" name="joint5" joint="joint5"/>
    <position class="rs00" name="joint6" joint="joint6"/>
    <position class="finger" name="joint_left" joint="joint_left"/>
  </actuator>
</mujoco>
