<!-- Every kind of shape, texture, light and camera that the bridge draws. -->
<mujoco model="gallery">
  <visual>
    <headlight ambient="0.2 0.2 0.2" diffuse="0.2 0.2 0.2" specular="0 0 0"/>
    <map znear="0.005"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.4 0.6 0.9" rgb2="0.1 0.1 0.1" width="32" height="32"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.9 0.9 0.9" rgb2="0.4 0.45 0.5" width="64" height="64"/>
    <texture name="dice" type="cube" builtin="checker" rgb1="1 1 1" rgb2="1 0.4 0.1" width="32" height="32"/>
    <material name="floor" texture="tiles" texrepeat="3 3" texuniform="true" specular="0"/>
    <material name="poster" texture="tiles" texrepeat="2 1" rgba="0.5 1 0.5 1"/>
    <material name="dice" texture="dice"/>
    <material name="glow" rgba="0.8 0.3 0.8 1" emission="0.5"/>
    <mesh name="wedge" vertex="0 0 0  0.3 0 0  0 0.3 0  0.3 0.3 0  0 0 0.25  0 0.3 0.25"/>
    <mesh name="ring" builtin="supertorus" params="28 0.35 1 1" scale="0.15 0.15 0.15"/>
    <mesh name="sign" inertia="shell" vertex="0 0 0  0.4 0 0  0.4 0 0.3  0 0 0.3  0.2 0.05 0.15"
      face="0 1 2  0 2 3  1 0 4  2 1 4  3 2 4  0 3 4" texcoord="0 1  1 1  1 0  0 0  0.5 0.5"/>
  </asset>
  <worldbody>
    <light type="directional" pos="1 -1 3" dir="-0.3 0.4 -1" diffuse="0.4 0.4 0.4"/>
    <light type="point" pos="-1 -0.6 0.8" diffuse="0.3 0.2 0.1" attenuation="0.5 0.3 0.2" castshadow="false"/>
    <camera name="wide" pos="0 -1.9 1.1" xyaxes="1 0 0 0 0.45 1" fovy="50"/>
    <camera name="pinhole" pos="1.2 -1.3 0.8" xyaxes="1 0.9 0 -0.3 0.3 1" resolution="400 300"
      sensorsize="0.004 0.003" focalpixel="380 340" principalpixel="40 -25"/>
    <camera name="watcher" mode="targetbodycom" target="mover" pos="-1.2 -1.2 0.9"/>
    <geom name="floor" type="plane" size="1.5 1.5 0.1" material="floor"/>
    <geom name="sphere" type="sphere" pos="-0.7 0 0.15" size="0.15" rgba="0.9 0.2 0.2 1"/>
    <geom name="ellipsoid" type="ellipsoid" pos="-0.35 0.5 0.25" size="0.1 0.15 0.25" euler="20 10 0" material="glow"/>
    <geom name="cylinder" type="cylinder" pos="0.7 -0.1 0.2" size="0.1 0.18" euler="30 20 0" rgba="0.2 0.5 0.9 1"/>
    <geom name="dice" type="box" pos="0.3 -0.6 0.1" size="0.1 0.1 0.1" euler="0 0 30" material="dice"/>
    <geom name="sign" type="mesh" mesh="sign" pos="0.3 0.8 0.1" material="poster"/>
    <geom name="hidden" type="box" size="0.3 0.3 0.3" group="3"/>
    <body name="mover" pos="0 0 0.3">
      <freejoint/>
      <camera name="follower" mode="trackcom" pos="0 -1 0.4" xyaxes="1 0 0 0 0.4 1"/>
      <light pos="0 0 1" dir="0 0 -1" cutoff="30" exponent="5" diffuse="0.3 0.3 0.3" castshadow="false"/>
      <geom name="wedge" type="mesh" mesh="wedge" pos="-0.1 -0.1 -0.1" rgba="0.9 0.8 0.2 1"/>
      <geom name="brick" type="box" pos="0.25 0 0.1" size="0.05 0.1 0.07" rgba="0.2 0.8 0.8 1"/>
      <body name="limb" pos="-0.2 -0.3 0">
        <joint type="ball" pos="0 0.05 0"/>
        <geom name="capsule" type="capsule" size="0.05 0.14" euler="0 70 20" rgba="0.3 0.8 0.3 1"/>
        <body name="tip" pos="-0.3 -0.2 0">
          <joint type="slide" axis="1 0 1"/>
          <joint axis="0 1 1" pos="0.02 0 0" ref="10"/>
          <geom name="ring" type="mesh" mesh="ring" euler="50 0 0" rgba="0.9 0.9 0.9 1"/>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
