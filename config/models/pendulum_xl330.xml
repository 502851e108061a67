<!-- One XL330 swinging 0.05 kg on a 0.1 m rod of 0.01 kg. Zero is hanging down. -->
<mujoco model="pendulum_xl330">
  <compiler angle="radian"/>
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <light pos="0.5 -0.5 1" dir="-0.5 0.5 -1"/>
    <geom name="floor" type="plane" size="0.4 0.4 0.01" rgba="0.8 0.8 0.8 1"/>
    <geom name="post" type="box" pos="-0.05 0 0.125" size="0.01 0.01 0.125" rgba="0.5 0.5 0.5 1"/>
    <geom name="servo" type="box" pos="-0.025 0 0.24" size="0.013 0.01 0.017" rgba="0.1 0.1 0.1 1"/>
    <body name="arm" pos="0 0 0.25">
      <joint name="pendulum" axis="1 0 0"/>
      <geom name="rod" type="cylinder" fromto="0 0 0 0 0 -0.1" size="0.003" mass="0.01" rgba="1 0.8 0.1 1"/>
      <geom name="weight" type="sphere" pos="0 0 -0.1" size="0.012" mass="0.05" rgba="0.3 0.3 0.35 1"/>
    </body>
  </worldbody>
</mujoco>
